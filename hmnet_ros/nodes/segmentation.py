"""The segmentation node, which publishes each pixel's class."""

from __future__ import annotations

from std_msgs.msg import Header

from hmnet_ros.inference import Segmentation
from hmnet_ros.nodes.core.base import HmnetNode
from hmnet_ros.nodes.core.interfaces import LABEL_CLASSES, LABELS
from hmnet_ros.nodes.core.outputs import MapOutput
from hmnet_ros.nodes.core.parameters import CalibratedParameters
from hmnet_ros.nodes.core.process import run_node


class SegmentationNode(HmnetNode[CalibratedParameters, Segmentation]):
    def __init__(self) -> None:
        super().__init__("segmentation", CalibratedParameters, "segmentation", LABEL_CLASSES)
        self._maps = MapOutput(self, LABELS, "mono8", self.settings.calibration)

    def publish_result(self, result: Segmentation, header: Header) -> None:
        self._maps.publish(result.labels, header)


def main() -> int:
    return run_node(SegmentationNode)


if __name__ == "__main__":
    raise SystemExit(main())
