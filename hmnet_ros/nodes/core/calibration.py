"""A node's calibration, from a file or from the ``camera_info`` input."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

from rclpy.node import Node
from sensor_msgs.msg import CameraInfo

from hmnet_ros.geometry.calibration import read_calibration
from hmnet_ros.nodes.core.interfaces import CALIBRATION
from hmnet_ros.nodes.core.topics import subscribe

REMEDY = "calibrate the event camera, and give calibration:=FILE or set camera_info_topic"


class CalibrationInput:
    """Any thread may read it. Raises :class:`CalibrationError` if a named file cannot serve."""

    def __init__(self, node: Node, path: str) -> None:
        self._from_file = CameraInfo(**asdict(read_calibration(path))) if path else None
        self.received: Any = None
        """The latest on the topic."""
        self.topic: str = subscribe(node, CALIBRATION, self._keep).topic_name
        self.source = path or f"camera_info on {self.topic}"

    @property
    def info(self) -> Any:
        """The file's, or else the latest on the topic, or else None."""
        return self._from_file or self.received

    @property
    def frame_id(self) -> str:
        return self.received.header.frame_id if self.received else ""

    def _keep(self, info: CameraInfo) -> None:
        self.received = info
