"""The depth node."""

from __future__ import annotations

from std_msgs.msg import Header

from hmnet_ros.inference import Depth
from hmnet_ros.nodes.core.dense import DenseNode
from hmnet_ros.nodes.core.interfaces import DEPTH
from hmnet_ros.nodes.core.running import run_node


class DepthNode(DenseNode):
    def __init__(self) -> None:
        super().__init__("depth", DEPTH, "32FC1")

    def publish_result(self, result: Depth, header: Header) -> None:
        self.publish_map(result.depth_m, header)


def main() -> int:
    return run_node(DepthNode)


if __name__ == "__main__":
    raise SystemExit(main())
