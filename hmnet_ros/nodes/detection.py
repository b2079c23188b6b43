"""The detection node."""

from __future__ import annotations

from std_msgs.msg import Header
from vision_msgs.msg import Detection2D, Detection2DArray, ObjectHypothesisWithPose

from hmnet_ros.inference import Detections
from hmnet_ros.nodes.base import HmnetNode, run_node

_QUEUE_DEPTH = 200


class DetectionNode(HmnetNode):
    def __init__(self) -> None:
        super().__init__("detection", "~/label_info")
        self._detections = self.create_publisher(Detection2DArray, "~/detections", _QUEUE_DEPTH)

    def publish_result(self, result: Detections, header: Header) -> None:
        classes = self.live.perceiver.spec.classes
        message = Detection2DArray(header=header)
        # tolist(), as rclpy silently corrupts a NumPy scalar in a float64 field.
        rows = zip(
            result.boxes.tolist(), result.scores.tolist(), result.class_ids.tolist(), strict=True
        )
        for (x1, y1, x2, y2), score, class_id in rows:
            guess = ObjectHypothesisWithPose()
            guess.hypothesis.class_id, guess.hypothesis.score = classes[class_id], score
            detection = Detection2D(header=header, results=[guess])
            box = detection.bbox
            box.center.position.x, box.center.position.y = (x1 + x2) / 2, (y1 + y2) / 2
            box.size_x, box.size_y = x2 - x1, y2 - y1
            message.detections.append(detection)
        self._detections.publish(message)


def main() -> int:
    return run_node(DetectionNode)


if __name__ == "__main__":
    raise SystemExit(main())
