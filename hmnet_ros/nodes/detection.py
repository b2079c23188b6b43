"""The detection node, which publishes a box around each object."""

from __future__ import annotations

from std_msgs.msg import Header

from hmnet_ros.inference import Detections
from hmnet_ros.nodes.core.base import HmnetNode, ParametersT
from hmnet_ros.nodes.core.interfaces import CLASSES
from hmnet_ros.nodes.core.outputs import BoxOutput
from hmnet_ros.nodes.core.parameters import NodeParameters
from hmnet_ros.nodes.core.process import run_node


class DetectorNode(HmnetNode[ParametersT, Detections]):
    """What the detection node and the Autoware node share."""

    def __init__(self, name: str, parameters: type[ParametersT]) -> None:
        super().__init__(name, parameters, "detection", CLASSES)
        self._boxes = BoxOutput(self)

    def score_threshold(self) -> float:
        return float(self.settings.score_threshold or self.live.engine.spec.score_threshold)

    def publish_result(self, result: Detections, header: Header) -> None:
        names = [self.classes[class_id] for class_id in result.class_ids.tolist()]
        columns = result.boxes.tolist(), result.scores.tolist(), names, result.track_ids.tolist()
        self._boxes.publish(zip(*columns, strict=True), header)


class DetectionNode(DetectorNode[NodeParameters]):
    def __init__(self) -> None:
        super().__init__("detection", NodeParameters)


def main() -> int:
    return run_node(DetectionNode)


if __name__ == "__main__":
    raise SystemExit(main())
