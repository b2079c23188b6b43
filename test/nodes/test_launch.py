"""The launch files, under tools that exist only in a real ROS installation."""

import os
import re
import shutil
import signal
import subprocess
import sys
from collections import defaultdict
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

pytest.importorskip("launch_testing", reason="launch_testing comes only with a ROS installation")

from calibration_file import CALIBRATION
from nodes.harness import call, collect
from rcl_interfaces.srv import GetParameters
from rclpy.serialization import deserialize_message
from rosbags.rosbag2 import Reader
from support import ROOT

from hmnet_ros.cli.main import main
from hmnet_ros.common.tasks import HMNET_TASKS
from hmnet_ros.nodes.core.process import message_class
from hmnet_ros.nodes.core.replay import Listener, started

pytestmark = [pytest.mark.usefixtures("ros"), pytest.mark.realtime]


@contextmanager
def launched(file, *arguments):
    """One of our launch files, or a path. It must exit cleanly on Ctrl-C."""
    package = [] if isinstance(file, Path) else ["hmnet_ros"]
    with subprocess.Popen(["ros2", "launch", *package, file, *arguments]) as launch:
        try:
            yield
        finally:
            launch.send_signal(signal.SIGINT)
    assert launch.returncode == 0


def recorded(folder, *words):
    """Run a launch that ends by itself. Returns its output, and each recorded topic's messages."""
    command = ["ros2", "launch", "hmnet_ros", *words, f"record:={folder}/bag"]
    finished = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return finished.stdout, topics_of(folder / "bag")


def topics_of(bag):
    topics = defaultdict(list)
    with Reader(bag) as reader:
        for connection, _, data in reader.messages():
            message = deserialize_message(data, message_class(connection.msgtype))
            topics[connection.topic].append(message)
    return topics


def test_the_launch_file_turns_a_separate_players_bag_into_detections(drive):
    case = Path(__file__).with_name("detection_launch_case.py")
    command = [sys.executable, "-m", "launch_testing.launch_test", case]
    environment = os.environ | {"HMNET_BAG": str(drive)}
    finished = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    assert "test_detections_arrive" in finished.stderr


@pytest.mark.skipif(not shutil.which("ros2"), reason="needs the ros2 command")
@pytest.mark.parametrize(
    ("argument", "cause"),
    [
        ("detection.launch.py overload:=panic", "overload must be"),
        ("perception.launch.py model:=absent", "neither a file"),
        ("autoware.launch.py model:=det-nano device:=cuda:99", "set device to cpu"),
        ("depth.launch.py calibration:=absent.yaml", "cannot read the calibration"),
    ],
)
def test_ros2_launch_fails_with_the_cause(argument, cause):
    command = ["ros2", "launch", "hmnet_ros", *argument.split()]
    finished = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert finished.returncode != 0
    assert (finished.stdout + finished.stderr).count(cause) == 1
    assert "Traceback" not in finished.stdout + finished.stderr


@pytest.mark.skipif(not shutil.which("ros2"), reason="needs the ros2 command")
def test_perception_ends_with_the_bag_and_records_what_hmnet_run_gives(drive, tmp_path):
    (tmp_path / "mine.yaml").write_text(
        "/**:\n  ros__parameters: {model: absent}\n"
        "/front/hmnet_depth:\n  ros__parameters: {publish_rate: 10}\n"
    )
    words = "namespace:=front", f"bag:={drive}", f"params_file:={tmp_path}/mine.yaml", "model:=nano"
    output, topics = recorded(tmp_path, "perception.launch.py", *words)
    assert output.count("loading nano for") == 1
    assert re.findall(r"(\d+) results from 159 steps", output) == ["7", "138", "14"]
    assert [len(topics[f"/event_camera/{name}"]) for name in ("events", "image_raw")] == [160, 20]
    assert len(topics["/front/hmnet_depth/depth/image"]) == 7

    options = "--no-video", "--bag", f"--task={','.join(HMNET_TASKS)}", f"-o={tmp_path}/run"
    assert main(["run", str(drive), *options]) == 0
    offline = topics_of(next((tmp_path / "run").glob("*/metadata.yaml")).parent)
    for name in ("detection/detections", "segmentation/labels/image", "depth/depth/image"):
        live = topics[f"/front/hmnet_{name}"]
        assert live == offline[f"/hmnet_{name}"][:: 2 if "depth" in name else 1][: len(live)] != []


@pytest.mark.skipif(not shutil.which("ros2"), reason="needs the ros2 command")
@pytest.mark.parametrize(
    "words",
    [
        "tracking.launch.py target:=[150,110,190,140]",
        "perception.launch.py tasks:=detection,tracking target_id:=1 rate:=0.5",
    ],
)
def test_tracking_starts_from_a_box_or_from_a_detections_id(words, drive, tmp_path):
    _, topics = recorded(tmp_path, *words.split(), "namespace:=front", f"bag:={drive}")
    assert topics["/front/hmnet_tracking/track"][-1].target == 1


@pytest.mark.skipif(not shutil.which("ros2"), reason="needs the ros2 command")
def test_boxes3d_places_the_bundled_models_detections(drive, tmp_path):
    _, topics = recorded(tmp_path, "boxes3d.launch.py", "namespace:=front", f"bag:={drive}")
    boxes_3d = topics["/front/hmnet_boxes3d/detections"]
    assert len(boxes_3d) >= 12
    assert {message.header.frame_id for message in boxes_3d} == {"camera"}
    assert all(2 < found.bbox.center.position.z < 90 for found in boxes_3d[-1].detections)
    assert boxes_3d[-1].detections


@pytest.mark.skipif(not shutil.which("ros2"), reason="needs the ros2 command")
def test_a_vehicles_launch_file_includes_two_autoware_cameras(drive, tmp_path):
    kind = pytest.importorskip("tier4_perception_msgs.msg").DetectedObjectsWithFeature
    (example,) = re.findall(r"```xml\n(.*?)```", (ROOT / "docs/vehicle.md").read_text(), re.DOTALL)
    (tmp_path / "camera.yaml").write_text(CALIBRATION)
    example = re.sub(r"camera\d\.yaml", f"{tmp_path}/camera.yaml", example)
    (tmp_path / "vehicle.launch.xml").write_text(example)
    with (
        closing(Listener("autoware", "/camera1")) as listener,
        launched(tmp_path / "vehicle.launch.xml"),
    ):
        topic = "/perception/object_recognition/detection/rois"
        front, rear = (collect(listener, kind, f"{topic}{n}") for n in (0, 1))
        listener.wait(lambda: listener.stats and listener.node.count_publishers(f"{topic}0"), 180)
        play = (
            "play",
            str(drive),
            "--loop",
            "--rate=0.3",
            "--publish-events=/sensing/camera/camera1/events",
        )
        with started("hmnet_ros.cli", *play):
            listener.wait(lambda: any(message.feature_objects for message in rear), 180)
    assert front == []


@pytest.mark.skipif(not shutil.which("ros2"), reason="needs the ros2 command")
def test_a_respawned_tracker_keeps_the_users_file_but_not_its_target(tmp_path, capfd):
    (tmp_path / "mine.yaml").write_text("/**:\n  ros__parameters: {use_sim_time: true}\n")
    words = "respawn:=true", "target:=10,10,50,50", f"params_file:={tmp_path}/mine.yaml"
    with closing(Listener("tracking")) as listener, launched("tracking.launch.py", *words):

        def parameters():
            listener.stats = None
            listener.wait(lambda: listener.stats, 180)
            names = ["target", "use_sim_time"]
            target, clock = call(
                listener, GetParameters, "get_parameters", "tracking", names=names
            ).values
            return target.string_value, clock.bool_value

        assert parameters() == ("10,10,50,50", True)
        (pid,) = re.findall(r"started with pid \[(\d+)\]", capfd.readouterr().out)
        os.kill(int(pid), signal.SIGTERM)
        listener.wait(lambda: not listener.node.count_publishers("/hmnet_tracking/stats"), 60)
        listener.spin(0.5)
        assert parameters() == ("", True)
