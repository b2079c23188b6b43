"""The node that combines 2D detections with a depth image into 3D boxes."""

from __future__ import annotations

from functools import partial
from typing import Any

from rclpy.node import Node

from hmnet_ros.errors import CalibrationError, HmnetError, MessageError
from hmnet_ros.nodes.core import diagnostics
from hmnet_ros.nodes.core.conversions import detections_3d, markers
from hmnet_ros.nodes.core.declare import advertise, declare_parameters, subscribe
from hmnet_ros.nodes.core.diagnostics import OK, WARN, Diagnostics, Status
from hmnet_ros.nodes.core.inputs import CALIBRATION_REMEDY
from hmnet_ros.nodes.core.interfaces import (
    DEPTH_IN,
    DEPTH_INFO_IN,
    DETECTIONS_3D,
    DETECTIONS_IN,
    MARKERS,
)
from hmnet_ros.nodes.core.parameters import Boxes3dParameters
from hmnet_ros.nodes.core.process import Program, run_node, steady_timer
from hmnet_ros.nodes.core.synchronizer import FilterInputs, OnMatch, Synchronizer

_INPUTS = DETECTIONS_IN, DEPTH_IN, DEPTH_INFO_IN
"""In the order of the synchroniser's inputs."""
_FILTER_QUEUE_SIZE = 100
_NO_FRAME_ID = Status(WARN, "no frame id", "other nodes cannot place the boxes: set frame_id")


class Boxes3dNode(Program, Node):
    """Runs no model. It listens to a detection node and a depth node of the same camera."""

    def __init__(self) -> None:
        super().__init__("hmnet_boxes3d", automatically_declare_parameters_from_overrides=True)
        self.settings = declare_parameters(self, Boxes3dParameters)
        self._synchronizer = Synchronizer(self._create_filter, self._on_match)
        self._boxes = advertise(self, DETECTIONS_3D)
        self._markers = advertise(self, MARKERS)
        self._diagnostics = Diagnostics(self)
        self._topics = [
            subscribe(self, topic, partial(self._synchronizer.add, index)).topic_name
            for index, topic in enumerate(_INPUTS)
        ]
        self._status, self._frame_id = Status(OK, "waiting for input"), ""
        steady_timer(self, diagnostics.PERIOD_S, self._publish_diagnostics)

    def _create_filter(self, on_match: OnMatch) -> FilterInputs:
        try:
            from message_filters import ApproximateTimeSynchronizer, SimpleFilter
        except ModuleNotFoundError as error:
            raise HmnetError(f"{error}: 3D boxes need a ROS installation that has it") from error
        inputs, slop_s = [SimpleFilter() for _ in _INPUTS], self.settings.slop / 1000
        ApproximateTimeSynchronizer(inputs, _FILTER_QUEUE_SIZE, slop_s).registerCallback(on_match)
        return [each.signalMessage for each in inputs]

    def _on_match(self, detections: Any, depth: Any, info: Any) -> None:
        self._frame_id = detections.header.frame_id
        try:
            if depth.header.frame_id != self._frame_id:
                frames = f"{self._frame_id[:40]!r} and {depth.header.frame_id[:40]!r}"
                raise MessageError(f"detections and depth must be of one camera, not of {frames}")
            boxes = detections_3d(detections, depth, info)
        except CalibrationError as error:
            self._status = Status(WARN, "3D boxes withheld", f"{error}: {CALIBRATION_REMEDY}")
        except MessageError as error:
            self._status = Status(WARN, "3D boxes withheld", str(error))
        else:
            self._status = Status(OK, "running") if self._frame_id else _NO_FRAME_ID
            self._boxes.publish(boxes)
            if self._markers.get_subscription_count():
                self._markers.publish(markers(boxes))

    def _publish_diagnostics(self) -> None:
        status = self._status
        if silent := [self._topics[index] for index in self._synchronizer.silent_inputs()]:
            cause = f"nothing arrives on {', '.join(silent)}: check the nodes that publish there"
            status = Status(WARN, "waiting for input", cause)
        elif self._synchronizer.fails_to_match():
            cause = f"no stamps lie within {self.settings.slop:g} ms of each other"
            status = Status(WARN, "3D boxes withheld", f"{cause}: raise slop or publish_rate")
        self._diagnostics.publish({"stream": status}, self._frame_id, {})


def main() -> int:
    return run_node(Boxes3dNode)


if __name__ == "__main__":
    raise SystemExit(main())
