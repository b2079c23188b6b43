"""detection.launch.py under launch_testing, which exists only in a real ROS installation."""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

pytest.importorskip("launch_testing", reason="launch_testing comes only with a ROS installation")

from hmnet_ros.nodes.trial import Listener
from hmnet_ros.tasks import HMNET_TASKS, TASKS

pytestmark = pytest.mark.usefixtures("ros")


@pytest.mark.parametrize("feeder", ["own player", "separate player"])
def test_the_launch_file_turns_a_bag_into_detections(drive, feeder):
    case = Path(__file__).with_name("detection_launch_case.py")
    command = [sys.executable, "-m", "launch_testing.launch_test", case]
    environment = os.environ | {"HMNET_BAG": str(drive), "HMNET_FEEDER": feeder}
    finished = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    assert "test_detections_arrive" in finished.stderr


@pytest.mark.skipif(not shutil.which("ros2"), reason="needs the ros2 command")
@pytest.mark.parametrize(
    ("argument", "cause"),
    [
        ("overload:=panic", "overload must be"),
        ("model:=absent", "neither a file"),
        ("bag:=absent", "does not exist"),
    ],
)
def test_ros2_launch_fails_with_the_cause(argument, cause):
    command = ["ros2", "launch", "hmnet_ros", "detection.launch.py", argument]
    finished = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert finished.returncode != 0
    assert cause in finished.stdout + finished.stderr
    assert "Traceback" not in finished.stdout + finished.stderr


@pytest.mark.skipif(not shutil.which("ros2"), reason="needs the ros2 command")
def test_perception_runs_every_task_under_a_namespace_and_arguments_beat_the_file(drive, tmp_path):
    (tmp_path / "mine.yaml").write_text(
        "/**:\n  ros__parameters: {publish_rate: 10, model: absent}\n"
    )
    models = [f"{name}_model:={task.bundled_model}" for name, task in TASKS.items()]
    arguments = ["namespace:=front", f"bag:={drive}", f"params_file:={tmp_path}/mine.yaml", *models]
    with ExitStack() as stack:
        listeners = [stack.enter_context(closing(Listener(task, "/front"))) for task in HMNET_TASKS]
        launch = stack.enter_context(
            subprocess.Popen(["ros2", "launch", "hmnet_ros", "perception.launch.py", *arguments])
        )
        stack.callback(launch.send_signal, signal.SIGINT)
        for listener in listeners:
            listener.wait(lambda each=listener: each.stats and each.stats.steps == 159, 180)
            trial = listener.finish()
            assert (len(trial.messages), trial.stats.frames) == (7, 20)
    assert launch.returncode == 0


@pytest.mark.skipif(not shutil.which("ros2"), reason="needs the ros2 command")
@pytest.mark.parametrize(
    "words",
    [
        "tracking.launch.py target:=[150,110,190,140]",
        "perception.launch.py tasks:=detection,tracking target_id:=1 detection_model:=det-nano",
    ],
)
def test_tracking_starts_from_a_box_or_from_a_detections_id(words, drive):
    command = ["ros2", "launch", "hmnet_ros", *words.split(), "namespace:=front", f"bag:={drive}"]
    with ExitStack() as stack:
        listener = stack.enter_context(closing(Listener("tracking", "/front")))
        launch = stack.enter_context(subprocess.Popen(command))
        stack.callback(launch.send_signal, signal.SIGINT)
        listener.wait(lambda: listener.stats and listener.stats.steps == 20, 180)
        assert listener.finish().messages[-1].target == 1
    assert launch.returncode == 0
