"""The segmentation node, which publishes each pixel's class."""

from __future__ import annotations

from hmnet_ros.inference import Segmentation
from hmnet_ros.nodes.core.base import HmnetNode
from hmnet_ros.nodes.core.parameters import NodeParameters
from hmnet_ros.nodes.core.process import run_node


class SegmentationNode(HmnetNode[NodeParameters, Segmentation]):
    key = task = "segmentation"


def main() -> int:
    return run_node(SegmentationNode)


if __name__ == "__main__":
    raise SystemExit(main())
