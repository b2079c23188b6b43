"""The detection node."""

from __future__ import annotations

from std_msgs.msg import Header

from hmnet_ros.inference import Detections
from hmnet_ros.nodes.core.base import HmnetNode
from hmnet_ros.nodes.core.box_output import BoxOutput
from hmnet_ros.nodes.core.interfaces import CLASSES
from hmnet_ros.nodes.core.running import run_node


class DetectionNode(HmnetNode):
    def __init__(self, name: str = "") -> None:
        super().__init__("detection", CLASSES, name)
        self._boxes = BoxOutput(self)

    def publish_result(self, result: Detections, header: Header) -> None:
        names = [self.classes[class_id] for class_id in result.class_ids.tolist()]
        columns = result.boxes.tolist(), result.scores.tolist(), names, result.track_ids.tolist()
        self._boxes.publish(zip(*columns, strict=True), header)


def main() -> int:
    return run_node(DetectionNode)


if __name__ == "__main__":
    raise SystemExit(main())
