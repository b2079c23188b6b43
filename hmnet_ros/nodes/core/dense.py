"""What the nodes that publish a value for every pixel share."""

from __future__ import annotations

from typing import Any

from numpy.typing import NDArray
from std_msgs.msg import Header

from hmnet_ros.errors import CalibrationError
from hmnet_ros.geometry.camera_model import check_calibration
from hmnet_ros.nodes.core.base import HmnetNode
from hmnet_ros.nodes.core.calibration import CalibrationInput
from hmnet_ros.nodes.core.image_output import CameraOutput
from hmnet_ros.nodes.core.interfaces import Topic


class DenseNode(HmnetNode):
    """Passes the event camera's calibration on beside each map."""

    def __init__(
        self, task: str, topics: tuple[Topic, Topic], encoding: str, classes: Topic | None = None
    ) -> None:
        super().__init__(task, classes)
        self._output = CameraOutput(self, topics, encoding)
        self._calibration = CalibrationInput(self, self.settings.calibration)

    def publish_map(self, pixels: NDArray[Any], header: Header) -> None:
        info = self._calibration.info
        try:
            check_calibration(info, self.live.engine.sensor, self._calibration.source)
        except CalibrationError as error:
            info = None
            self.get_logger().warning(
                f"{error}, so the output's camera_info is all zero", once=True
            )
        self._output.publish(pixels, header, info)
