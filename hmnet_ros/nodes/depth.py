"""The depth node, which publishes each pixel's distance in metres."""

from __future__ import annotations

from collections.abc import Sequence

from hmnet_ros.errors import CalibrationError
from hmnet_ros.events.messages import Header
from hmnet_ros.inference import Depth
from hmnet_ros.nodes.core.base import AnyNode, HmnetNode
from hmnet_ros.nodes.core.diagnostics import OK, WARN, Status
from hmnet_ros.nodes.core.interfaces import POINTS
from hmnet_ros.nodes.core.outputs import PointCloudOutput
from hmnet_ros.nodes.core.parameters import NodeParameters
from hmnet_ros.nodes.core.process import run_node

_REMEDY = "give focal_px:=NUMBER or calibration:=FILE, or set camera_info_topic"


class DepthNode(HmnetNode[NodeParameters, Depth]):
    key = task = "depth"

    def __init__(self, peers: Sequence[AnyNode] = (), arguments: list[str] | None = None) -> None:
        super().__init__(peers, arguments)
        self._points = PointCloudOutput(self.output.publishers[POINTS.name])
        self._points_fault = ""

    def publish_result(self, result: Depth, header: Header) -> None:
        if result.depth_m is None:
            self.live.tallies[self.task].withheld_outputs += 1
        else:
            super().publish_result(result, header)
            self._points.publish(result.depth_m, header)

    def poll(self) -> None:
        super().poll()
        try:
            self._points.follow(self.stream.calibration)
        except CalibrationError as error:
            self._points_fault = self.stream.calibration_fault or str(error)
        else:
            self._points_fault = ""

    def statuses(self) -> dict[str, Status]:
        return super().statuses() | {"calibration": self._calibration_status()}

    def _calibration_status(self) -> Status:
        if self.live.engine.warming_up:  # the first camera_info may come after the first events
            return Status(OK, "waiting for events")
        if self.live.engine.needs_focal_length:
            cause = f"metres need the camera's focal length, but {self.stream.calibration_fault}"
            return Status(WARN, "depth withheld", f"{cause}: {_REMEDY}")
        if self._points_fault:
            return Status(WARN, "point cloud withheld", f"{self._points_fault}: {_REMEDY}")
        return Status(OK, "depth is in metres")


def main() -> int:
    return run_node(DepthNode)


if __name__ == "__main__":
    raise SystemExit(main())
