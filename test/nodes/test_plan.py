"""The parameters that a launch file's node ends up with, as ROS itself merges them."""

import tempfile

import pytest
from support import ROOT

from hmnet_ros.errors import SettingError
from hmnet_ros.nodes.launch.plan import CANNOT_START, DIED, NodePlan

rclpy = pytest.importorskip("rclpy")
pytestmark = pytest.mark.usefixtures("ros")
USERS = """
/**:
  ros__parameters: {use_sim_time: true, overload: drop}
/front/hmnet_tracking:
  ros__parameters: {target: "1,2,30,40", publish_rate: 5.0}
"""


@pytest.fixture
def plan(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))

    def make(users=None, **given):
        if users:
            (tmp_path / "mine.yaml").write_text(users)
            given["params_file"] = tmp_path / "mine.yaml"
        return NodePlan("tracking", ROOT / "config/tracking.yaml", given)

    return make


def merged(plan, *names, parents=()):
    files = [word for path in plan.files for word in ("--params-file", str(path))]
    node = rclpy.create_node(
        "hmnet_tracking",
        namespace="front",
        cli_args=["--ros-args", *parents, *files],
        automatically_declare_parameters_from_overrides=True,
    )
    values = [node.get_parameter(name).value for name in names]
    node.destroy_node()
    return values


@pytest.mark.parametrize("parents", [(), ("-p", "wheel_base:=2.7")])
def test_the_users_file_beats_every_default(plan, parents):
    mine = plan(USERS, bag="drive")
    assert merged(mine, "use_sim_time", "overload", parents=parents) == [True, "drop"]
    assert mine.use_sim_time


def test_arguments_beat_the_users_file_and_a_bag_is_queued(plan):
    mine = plan(USERS, use_sim_time=False, publish_rate=1e-7, frame_id="1")
    assert merged(mine, "use_sim_time", "publish_rate", "frame_id") == [False, 1e-7, "1"]
    assert merged(plan(bag="drive"), "overload") == ["queue"]
    assert merged(plan(), "use_sim_time", parents=("-p", "use_sim_time:=true")) == [True]


def test_a_restarted_tracker_has_no_target(plan):
    mine = plan(USERS, target_id=3)
    assert merged(mine, "target", "target_id") == ["1,2,30,40", 3]
    assert mine.may_restart(-9)
    assert merged(mine, "target", "target_id", "publish_rate") == ["", 0, 5]


def test_only_a_node_that_has_once_run_is_restarted(plan):
    assert not plan().may_restart(CANNOT_START)
    mine = plan()
    assert [mine.may_restart(status) for status in (DIED, CANNOT_START)] == [True, True]


def test_a_file_that_is_not_yaml_is_named(plan):
    with pytest.raises(SettingError, match=r"mine\.yaml cannot be read"):
        plan("a: [")
