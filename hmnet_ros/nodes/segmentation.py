"""The segmentation node."""

from __future__ import annotations

from std_msgs.msg import Header

from hmnet_ros.inference import Segmentation
from hmnet_ros.nodes.core.dense import DenseNode
from hmnet_ros.nodes.core.interfaces import LABEL_CLASSES, LABELS
from hmnet_ros.nodes.core.running import run_node


class SegmentationNode(DenseNode):
    def __init__(self) -> None:
        super().__init__("segmentation", LABELS, "mono8", LABEL_CLASSES)

    def publish_result(self, result: Segmentation, header: Header) -> None:
        self.publish_map(result.labels, header)


def main() -> int:
    return run_node(SegmentationNode)


if __name__ == "__main__":
    raise SystemExit(main())
