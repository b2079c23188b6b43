"""The launch_testing case that test_launch.py runs."""

import os
import unittest
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path

import launch_testing.actions
import launch_testing.asserts
import rclpy
from ament_index_python.packages import get_package_prefix, get_package_share_directory
from launch import LaunchDescription
from launch.actions import ExecuteProcess, IncludeLaunchDescription, RegisterEventHandler
from launch.event_handlers import OnProcessIO
from launch.launch_description_sources import PythonLaunchDescriptionSource

from hmnet_ros.nodes.core.replay import Listener

BAG = os.environ["HMNET_BAG"]


def generate_test_description():
    arguments = {"namespace": "front", "model": "det-nano", "overload": "queue"}
    hmnet = Path(get_package_prefix("hmnet_ros"), "lib/hmnet_ros/hmnet")
    play = ["ros2", "bag", "play", "--delay", "2"] if find_spec("ros2bag") else [str(hmnet), "play"]
    player = ExecuteProcess(cmd=[*play, BAG], output="screen")
    ready = OnProcessIO(on_stderr=lambda event: player if b"listening to" in event.text else None)
    actions = [RegisterEventHandler(ready)]
    source = Path(get_package_share_directory("hmnet_ros"), "launch/detection.launch.py")
    actions.append(
        IncludeLaunchDescription(
            PythonLaunchDescriptionSource(str(source)), launch_arguments=arguments.items()
        )
    )
    return LaunchDescription([*actions, launch_testing.actions.ReadyToTest()])


class WhileRunning(unittest.TestCase):
    def test_detections_arrive(self):
        rclpy.init()
        self.addCleanup(rclpy.shutdown)
        with closing(Listener("detection", "/front")) as listener:
            listener.wait(lambda: listener.stats and listener.stats.steps == 159, 120)
            output = listener.finish()
        self.assertEqual(len(output.messages), 159 - 21)
        self.assertEqual(output.stats.frames, 20)
        self.assertIn(
            "car", {d.results[0].hypothesis.class_id for m in output.messages for d in m.detections}
        )


@launch_testing.post_shutdown_test()
class AfterShutdown(unittest.TestCase):
    def test_the_node_exits_cleanly(self, proc_info):
        launch_testing.asserts.assertExitCodes(proc_info, process="detection")
