"""Which processes each launch file starts, and with what. Needs no ROS."""

import json
import re
import runpy
import tempfile

import pytest
import yaml
from support import ROOT

from hmnet_ros.errors import SettingError
from hmnet_ros.nodes.core.interfaces import CANNOT_START, DIED, INTERFACES, WITH_A_MODEL
from hmnet_ros.nodes.launch import actions
from hmnet_ros.nodes.launch.arguments import LAUNCH_FILES
from hmnet_ros.nodes.launch.plan import LaunchPlan

VEHICLE = {"model": "det-nano", "device": "cpu"}
NODES = {
    "detection": ["detection"],
    "segmentation": ["segmentation"],
    "depth": ["depth"],
    "tracking": ["tracking"],
    "autoware": ["autoware"],
    "perception": ["detection", "segmentation", "depth"],
    "boxes3d": ["detection", "depth", "boxes3d"],
}


@pytest.fixture(autouse=True)
def without_launch(tmp_path, monkeypatch):
    """A launch file then returns what it would have made its launch description from."""
    monkeypatch.setattr(actions, "describe_launch", lambda name, processes: (name, processes))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))


def launch(file, **arguments):
    """The processes of a real launch file, given its arguments as ``ros2 launch`` would."""
    module = runpy.run_path(str(ROOT / f"launch/{file}.launch.py"))
    name, processes = module["generate_launch_description"]()
    assert name == file
    defaults = {key: default for key, default, _ in LAUNCH_FILES[file].declared_arguments()}
    return processes(LaunchPlan(file, defaults | arguments, ROOT / "config"))


def overrides(process):
    """The parameters that a node gets from launch arguments."""
    (section,) = json.loads(process.parameters[-1].read_text()).values()
    return section["ros__parameters"]


def test_every_launch_file_has_its_arguments_declared():
    files = {path.name.removesuffix(".launch.py") for path in ROOT.glob("launch/*.launch.py")}
    assert files == LAUNCH_FILES.keys() == NODES.keys()


@pytest.mark.parametrize("file", NODES)
def test_a_launch_file_starts_its_nodes_and_connects_their_inputs(file):
    processes = launch(file, **VEHICLE)
    assert [node for each in processes for node in each.nodes] == NODES[file]
    for each in processes:
        assert each.package == "hmnet_ros"
        assert each.name == ("" if each.nodes[1:] else f"hmnet_{each.executable}")
        assert (ROOT / "scripts" / each.executable).exists()
        for node in each.nodes:
            assert node in LAUNCH_FILES[file].nodes
            inputs = INTERFACES[node].inputs + (() if node == "boxes3d" else WITH_A_MODEL.inputs)
            assert {t.name for t in inputs if not t.name.startswith("~")} <= each.remappings.keys()


@pytest.mark.parametrize(
    ("arguments", "users", "sizes"),
    [
        ({}, "", [3]),
        ({"depth_model": "nano", "detection_model": "det-nano"}, "", [3]),
        ({"model": "mine.safetensors", "tasks": "detection,depth,tracking"}, "", [2, 1]),
        ({"depth_model": "mvsec-b3"}, "", [2, 1]),
        ({}, "/**: {ros__parameters: {model: mine.safetensors}}", [3]),
        ({}, "front: {hmnet_detection: {ros__parameters: {model: gen1-b1}}}", [1, 2]),
    ],
)
def test_nodes_with_the_same_model_share_a_process(arguments, users, sizes, tmp_path):
    (tmp_path / "mine.yaml").write_text(users)
    processes = launch("perception", params_file=f"{tmp_path}/mine.yaml", **arguments)
    assert [len(each.nodes) for each in processes] == sizes
    assert all(overrides(each) == {} for each in processes if each.name == "hmnet_tracking")


def test_camera_info_is_read_beside_the_events_unless_it_is_named():
    (node,) = launch("depth", events_topic="/left/events", namespace="front")
    assert (node.namespace, node.remappings["camera_info"]) == ("front", "/left/camera_info")
    (node,) = launch("depth", camera_info_topic="/info")
    assert node.remappings["camera_info"] == "/info"


def test_only_the_arguments_that_are_set_override_parameters_and_each_node_has_its_model():
    assert overrides(*launch("detection")) == {}
    arguments = {"tasks": "depth,tracking", "depth_model": "depth-nano", "target_id": "3"}
    depth, tracking = launch("perception", publish_rate="10", **arguments)
    assert overrides(depth) == {"publish_rate": 10.0, "model": "depth-nano"}
    assert overrides(tracking) == {"publish_rate": 10.0, "target_id": 3}
    assert tracking.remappings["detections"] == "hmnet_detection/detections"


def test_the_bag_player_feeds_the_nodes_and_waits_for_those_with_a_model(tmp_path):
    (tmp_path / "mine.yaml").write_text("/**:\n  ros__parameters: {use_sim_time: true}\n")
    arguments = {"params_file": f"{tmp_path}/mine.yaml", "events_topic": "/left/events"}
    *_, player = launch("boxes3d", bag=str(tmp_path), **arguments)
    assert [player.executable, *player.arguments] == [
        "hmnet",
        "play",
        str(tmp_path),
        "--follow=hmnet_detection/stats,hmnet_depth/stats",
        "--publish-events=/left/events",
        "--publish-images=/event_camera/image_raw",
        "--publish-camera-info=/left/camera_info",
        "--clock",
        "--no-loop",
        "--rate=1.0",
        "--events-topic=/left/events",
    ]
    assert [player.on_exit(status) for status in (0, 1)] == [False, True]
    *_, player = launch("depth", bag=str(tmp_path), use_sim_time="false", **arguments)
    assert "--no-clock" in player.arguments


def test_the_player_waits_for_the_recorder_which_follows_renamed_outputs(tmp_path):
    given = {"bag": str(tmp_path), "record": f"{tmp_path}/new", "loop": "true", "rate": "0.5"}
    processes = _, recorder, player, _ = launch("autoware", rviz="true", **given, **VEHICLE)
    assert recorder.arguments == [f"{tmp_path}/new", "autoware"]
    assert recorder.remappings["hmnet_autoware/rois"].endswith("/rois0")
    followed = "--follow=hmnet_autoware/stats,hmnet_recorder/stats"
    assert {followed, "--loop", "--rate=0.5"} <= set(player.arguments)
    assert [each.keeps_open for each in processes] == [False, False, True, True]
    assert not any(each.keeps_open for each in launch("depth", rviz="true"))


def test_the_viewers_layouts_name_only_topics_that_exist():
    topics = {
        topic.name.replace("~", f"hmnet_{node}")
        for node, interface in INTERFACES.items()
        for topic in interface.outputs + WITH_A_MODEL.outputs
    }
    for name in ("boxes3d.rviz", "depth.rviz", "foxglove.json"):
        layout = str(yaml.safe_load((ROOT / "config" / name).read_text()))
        assert {"hmnet_depth/points"} <= set(re.findall(r"hmnet_[\w/]+", layout)) <= topics


def test_rviz_shows_each_debug_image_or_the_3d_boxes_and_may_fail():
    *_, first, second = launch("perception", tasks="detection,depth", rviz="true")
    assert first.remappings == {"overlay": "hmnet_detection/debug/image"}
    assert second.remappings == {"overlay": "hmnet_depth/debug/image"}
    *_, rviz = launch("boxes3d", rviz="true", fixed_frame="base_link")
    assert rviz.arguments == ["-d", str(ROOT / "config/boxes3d.rviz"), "-f", "base_link"]
    assert not rviz.on_exit(1)


def test_the_autoware_node_is_named_and_connected_by_its_camera_id():
    (node,) = launch("autoware", camera_id="2", **VEHICLE)
    assert (node.namespace, node.respawn) == ("camera2", True)
    assert node.remappings["~/rois"] == "/perception/object_recognition/detection/rois2"
    (node,) = launch("autoware", namespace="rear", rois_topic="/rois", **VEHICLE)
    assert (node.namespace, node.remappings["~/rois"]) == ("rear", "/rois")


def test_a_failure_ends_the_launch_unless_the_node_has_run_and_respawns():
    assert launch("tracking")[0].on_exit(DIED)
    assert launch("tracking", respawn="true")[0].on_exit(CANNOT_START)
    (node,) = launch("tracking", respawn="true", target="1,2,30,40")
    assert [node.on_exit(status) for status in (DIED, CANNOT_START)] == [False, False]
    assert overrides(node)["target"] == ""


@pytest.mark.parametrize(
    ("file", "arguments", "cause"),
    [
        ("detection", {"overload": "panic"}, "overload must be"),
        ("detection", {"bag": "absent"}, "absent does not exist"),
        ("detection", {"params_file": "absent.yaml"}, "absent.yaml does not exist"),
        ("detection", {"record": "."}, "exists already"),
        ("detection", {"rate": "0"}, "rate must be"),
        ("perception", {"tasks": "flow"}, "not 'flow'"),
        ("autoware", {"model": "det-nano"}, "name both the model and the device"),
    ],
)
def test_a_bad_argument_is_refused_before_anything_starts(file, arguments, cause):
    with pytest.raises(SettingError, match=cause):
        launch(file, **arguments)


def test_a_parameter_file_that_is_not_yaml_is_named(tmp_path):
    (tmp_path / "mine.yaml").write_text("a: [")
    with pytest.raises(SettingError, match=r"mine\.yaml cannot be read"):
        launch("tracking", params_file=f"{tmp_path}/mine.yaml")
