"""Publishing images."""

from __future__ import annotations

import array
from copy import copy
from typing import Any

from cv_bridge import CvBridge
from numpy.typing import NDArray
from rclpy.node import Node
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Header

from hmnet_ros.nodes.core.interfaces import Topic
from hmnet_ros.nodes.core.topics import advertise

_BRIDGE = CvBridge()


def image_message(pixels: NDArray[Any], encoding: str, header: Header) -> Image:
    # cv_bridge assigns the bytes one checked element at a time, so it describes only one pixel.
    image = _BRIDGE.cv2_to_imgmsg(pixels[:1, :1], encoding)
    image.header, image.height, image.width = header, *pixels.shape[:2]
    image.step, image.data = image.step * image.width, array.array("B", pixels.tobytes())
    return image


class CameraOutput:
    """An image and its ``camera_info``."""

    def __init__(self, node: Node, topics: tuple[Topic, Topic], encoding: str) -> None:
        self._encoding = encoding
        self._images, self._infos = (advertise(node, topic) for topic in topics)

    def publish(self, pixels: NDArray[Any], header: Header, calibration: CameraInfo | None) -> None:
        """Without a calibration, the info holds the size and zeros, which means uncalibrated."""
        info = copy(calibration) or CameraInfo(width=pixels.shape[1], height=pixels.shape[0])
        info.header = header
        self._infos.publish(info)
        self._images.publish(image_message(pixels, self._encoding, header))
