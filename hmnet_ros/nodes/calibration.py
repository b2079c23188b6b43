"""The ``camera_info`` input."""

from __future__ import annotations

from typing import Any

from rclpy.node import Node
from sensor_msgs.msg import CameraInfo

from hmnet_ros.nodes.interfaces import CALIBRATION
from hmnet_ros.nodes.topics import subscribe

REMEDY = "calibrate the event camera, or set camera_info_topic"


class Calibration:
    """Keeps the latest, for any thread to read."""

    def __init__(self, node: Node) -> None:
        self.info: Any = None
        self.topic: str = subscribe(node, CALIBRATION, self._keep).topic_name

    def _keep(self, info: CameraInfo) -> None:
        self.info = info
