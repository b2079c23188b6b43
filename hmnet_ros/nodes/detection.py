"""The detection node."""

from __future__ import annotations

from std_msgs.msg import Header
from vision_msgs.msg import Detection2D, Detection2DArray, ObjectHypothesisWithPose

from hmnet_ros.inference import Detections
from hmnet_ros.nodes.base import HmnetNode
from hmnet_ros.nodes.running import run_node

_QUEUE_DEPTH = 200


class DetectionNode(HmnetNode):
    def __init__(self) -> None:
        super().__init__("detection", "~/label_info")
        self._detections = self.create_publisher(Detection2DArray, "~/detections", _QUEUE_DEPTH)
        # Messages are filled again and again: building them costs several times as much.
        self._message = Detection2DArray()
        self._spare: list[Detection2D] = []

    def publish_result(self, result: Detections, header: Header) -> None:
        classes = self.live.perceiver.spec.classes
        while len(self._spare) < len(result.boxes):
            self._spare.append(Detection2D(results=[ObjectHypothesisWithPose()]))
        detections = self._spare[: len(result.boxes)]
        # tolist(), as rclpy silently corrupts a NumPy scalar in a float64 field.
        columns = result.boxes, result.scores, result.class_ids, result.track_ids
        rows = zip(detections, *(column.tolist() for column in columns), strict=True)
        for detection, (x1, y1, x2, y2), score, class_id, track_id in rows:
            detection.header, detection.id = header, str(track_id)
            box, guess = detection.bbox, detection.results[0].hypothesis
            guess.class_id, guess.score = classes[class_id], score
            box.center.position.x, box.center.position.y = (x1 + x2) / 2, (y1 + y2) / 2
            box.size_x, box.size_y = x2 - x1, y2 - y1
        self._message.header, self._message.detections = header, detections
        self._detections.publish(self._message)


def main() -> int:
    return run_node(DetectionNode)


if __name__ == "__main__":
    raise SystemExit(main())
