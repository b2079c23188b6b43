"""What the nodes that publish a value for every pixel share."""

from __future__ import annotations

from typing import Any

from numpy.typing import NDArray
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import CameraInfo
from std_msgs.msg import Header

from hmnet_ros.nodes.base import HmnetNode
from hmnet_ros.nodes.image_output import CameraOutput


class DenseNode(HmnetNode):
    """Passes the event camera's calibration on beside each map."""

    def __init__(self, task: str, name: str, encoding: str, label_topic: str = "") -> None:
        super().__init__(task, label_topic)
        self._output = CameraOutput(self, name, encoding)
        self._calibration: CameraInfo | None = None
        self._infos = self.create_subscription(
            CameraInfo, "camera_info", self._on_info, qos_profile_sensor_data
        )

    def _on_info(self, info: CameraInfo) -> None:
        self._calibration = info

    def publish_map(self, pixels: NDArray[Any], header: Header) -> None:
        info = self._calibration
        fits = info is not None and (info.height, info.width) == pixels.shape and info.k[0] > 0
        if not fits:
            cause = (
                "has sent nothing"
                if info is None
                else f"is uncalibrated, or for {info.width}x{info.height} pixels"
            )
            self.get_logger().warning(
                f"{self._infos.topic_name} {cause}, so the output's camera_info is all zero",
                once=True,
            )
        self._output.publish(pixels, header, info if fits else None)
