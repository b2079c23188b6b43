"""The node that joins detections and depth into boxes in space."""

from __future__ import annotations

import time
from functools import partial
from typing import Any

from rclpy.node import Node

from hmnet_ros.errors import CalibrationError, HmnetError, MessageError
from hmnet_ros.nodes.core import diagnostics
from hmnet_ros.nodes.core.box3d_output import backproject, markers
from hmnet_ros.nodes.core.calibration import REMEDY
from hmnet_ros.nodes.core.declaring import declare_parameters
from hmnet_ros.nodes.core.diagnostics import OK, WARN, Diagnostics, Status
from hmnet_ros.nodes.core.interfaces import DEPTH_IN, DEPTH_INFO_IN, DETECTIONS_IN, MARKERS, SOLIDS
from hmnet_ros.nodes.core.parameters import Boxes3dParameters
from hmnet_ros.nodes.core.running import Program, run_node
from hmnet_ros.nodes.core.runtime import steady_timer
from hmnet_ros.nodes.core.topics import advertise, subscribe

_INPUTS = DETECTIONS_IN, DEPTH_IN, DEPTH_INFO_IN
"""In the order of the joiner's inlets."""
_SILENCE_S = 2.0
_START_S = 5.0
"""The nodes that feed this one must first load their models."""
_NO_FRAME_ID = Status(WARN, "no frame id", "nothing can place the boxes: set frame_id")


class Boxes3dNode(Program, Node):
    def __init__(self) -> None:
        try:
            from hmnet_ros.nodes.core.synchronizer import Synchronizer
        except ModuleNotFoundError as error:
            raise HmnetError(f"{error}: 3D boxes need a ROS installation that has it") from error
        super().__init__("hmnet_boxes3d", automatically_declare_parameters_from_overrides=True)
        self._slop_s = declare_parameters(self, Boxes3dParameters).slop / 1000
        self._joiner = Synchronizer(self._slop_s, self._on_match)
        self._solids = advertise(self, SOLIDS)
        self._markers = advertise(self, MARKERS)
        self._diagnostics = Diagnostics(self)
        self._topics = [
            subscribe(self, topic, partial(self._on_message, inlet)).topic_name
            for inlet, topic in enumerate(_INPUTS)
        ]
        self._matched_s = time.monotonic() + _START_S
        self._heard_s = [self._matched_s] * len(_INPUTS)
        self._verdict, self._frame_id = Status(OK, "waiting for input"), ""
        steady_timer(self, diagnostics.PERIOD_S, self._report)

    def _on_message(self, inlet: int, message: Any) -> None:
        self._heard_s[inlet] = time.monotonic()
        self._joiner.add(inlet, message)

    def _on_match(self, detections: Any, depth: Any, info: Any) -> None:
        self._matched_s, self._frame_id = time.monotonic(), detections.header.frame_id
        try:
            if depth.header.frame_id != self._frame_id:
                frames = f"{self._frame_id[:40]!r} and {depth.header.frame_id[:40]!r}"
                raise MessageError(f"detections and depth must be of one camera, not of {frames}")
            lifted = backproject(detections, depth, info)
        except CalibrationError as error:
            self._verdict = Status(WARN, "3D boxes withheld", f"{error}: {REMEDY}")
        except MessageError as error:
            self._verdict = Status(WARN, "3D boxes withheld", str(error))
        else:
            self._verdict = Status(OK, "running") if self._frame_id else _NO_FRAME_ID
            self._solids.publish(lifted)
            if self._markers.get_subscription_count():
                self._markers.publish(markers(lifted))

    def _report(self) -> None:
        status, lately_s = self._verdict, time.monotonic() - _SILENCE_S
        silent = [
            t for t, heard_s in zip(self._topics, self._heard_s, strict=True) if heard_s < lately_s
        ]
        if silent:
            cause = f"nothing arrives on {', '.join(silent)}: check the nodes that publish there"
            status = Status(WARN, "waiting for input", cause)
        elif self._matched_s < min(lately_s, min(self._heard_s) - _SILENCE_S / 2):
            cause = f"no stamps lie within {1000 * self._slop_s:g} ms of each other"
            status = Status(WARN, "3D boxes withheld", f"{cause}: raise slop, or the rates")
        self._diagnostics.publish({"stream": status}, self._frame_id, {})


def main() -> int:
    return run_node(Boxes3dNode)


if __name__ == "__main__":
    raise SystemExit(main())
