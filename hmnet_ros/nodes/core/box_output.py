"""Publishing boxes."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from rclpy.node import Node
from std_msgs.msg import Header
from vision_msgs.msg import BoundingBox2D, Detection2D, Detection2DArray, ObjectHypothesisWithPose

from hmnet_ros.nodes.core.interfaces import DETECTIONS
from hmnet_ros.nodes.core.topics import advertise


def corners(box: BoundingBox2D) -> list[float]:
    """x1, y1, x2, y2."""
    x, y, dx, dy = box.center.position.x, box.center.position.y, box.size_x / 2, box.size_y / 2
    return [x - dx, y - dy, x + dx, y + dy]


def class_name(detection: Detection2D) -> str:
    """Of a 2D or a 3D detection. Empty if it has no hypothesis."""
    return detection.results[0].hypothesis.class_id if detection.results else ""


class BoxOutput:
    """``~/detections``. Messages are reused: building them costs several times as much."""

    def __init__(self, node: Node) -> None:
        self._publisher = advertise(node, DETECTIONS)
        self._message = Detection2DArray()
        self._spare: list[Detection2D] = []

    def publish(
        self, rows: Iterable[tuple[Sequence[float], float, str, int | str]], header: Header
    ) -> None:
        """Each row is a box, its score, its class and its id.

        Numbers must be Python's own: rclpy silently corrupts a NumPy scalar in a float64 field.
        """
        count = 0
        for count, ((x1, y1, x2, y2), score, name, identity) in enumerate(rows, 1):
            if count > len(self._spare):
                self._spare.append(Detection2D(results=[ObjectHypothesisWithPose()]))
            detection = self._spare[count - 1]
            detection.header, detection.id = header, str(identity)
            box, guess = detection.bbox, detection.results[0].hypothesis
            guess.class_id, guess.score = name, score
            box.center.position.x, box.center.position.y = (x1 + x2) / 2, (y1 + y2) / 2
            box.size_x, box.size_y = x2 - x1, y2 - y1
        self._message.header, self._message.detections = header, self._spare[:count]
        self._publisher.publish(self._message)
