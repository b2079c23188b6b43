"""The parameters that a launch file's node ends up with, as ROS itself merges them."""

import tempfile

import pytest
from support import ROOT

from hmnet_ros.nodes.launch.parameter_files import ParameterFiles

rclpy = pytest.importorskip("rclpy")
pytestmark = pytest.mark.usefixtures("ros")
USERS = """
/**:
  ros__parameters: {use_sim_time: true, overload: drop}
/front/hmnet_tracking:
  ros__parameters: {target: "1,2,30,40", publish_rate: 5.0}
"""


@pytest.fixture
def make_files(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))

    def make(users=None, **given):
        if users:
            (tmp_path / "mine.yaml").write_text(users)
            given["params_file"] = tmp_path / "mine.yaml"
        return ParameterFiles("tracking", ROOT / "config/tracking.yaml", given)

    return make


def merged(parameter_files, *names, parents=()):
    files = [word for path in parameter_files.paths for word in ("--params-file", str(path))]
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
def test_the_users_file_overrides_every_default(make_files, parents):
    files = make_files(USERS, bag="drive")
    assert merged(files, "use_sim_time", "overload", parents=parents) == [True, "drop"]


def test_arguments_override_the_users_file_and_a_bag_is_queued(make_files):
    files = make_files(USERS, use_sim_time=False, publish_rate=1e-7, frame_id="1")
    assert merged(files, "use_sim_time", "publish_rate", "frame_id") == [False, 1e-7, "1"]
    assert merged(make_files(bag="drive"), "overload") == ["queue"]
    assert merged(make_files(), "use_sim_time", parents=("-p", "use_sim_time:=true")) == [True]


def test_a_restarted_tracker_has_no_target(make_files):
    files = make_files(USERS, target_id=3)
    assert merged(files, "target", "target_id") == ["1,2,30,40", 3]
    files.prepare_restart()
    assert merged(files, "target", "target_id", "publish_rate") == ["", 0, 5]
