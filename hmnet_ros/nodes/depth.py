"""The depth node, which publishes each pixel's distance in metres."""

from __future__ import annotations

from std_msgs.msg import Header

from hmnet_ros.inference import Depth
from hmnet_ros.nodes.core.base import HmnetNode
from hmnet_ros.nodes.core.interfaces import DEPTH
from hmnet_ros.nodes.core.outputs import MapOutput
from hmnet_ros.nodes.core.parameters import CalibratedParameters
from hmnet_ros.nodes.core.process import run_node


class DepthNode(HmnetNode[CalibratedParameters, Depth]):
    def __init__(self) -> None:
        super().__init__("depth", CalibratedParameters, "depth")
        self._maps = MapOutput(self, DEPTH, "32FC1", self.settings.calibration)

    def publish_result(self, result: Depth, header: Header) -> None:
        self._maps.publish(result.depth_m, header)


def main() -> int:
    return run_node(DepthNode)


if __name__ == "__main__":
    raise SystemExit(main())
