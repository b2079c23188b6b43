"""The detection node as Autoware's camera detector."""

from __future__ import annotations

import time
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rclpy.time import Time
from sensor_msgs.msg import RegionOfInterest
from std_msgs.msg import Header

from hmnet_ros.errors import CalibrationError, HmnetError
from hmnet_ros.events import MS
from hmnet_ros.geometry.lens import Lens
from hmnet_ros.inference import Detections
from hmnet_ros.inference.live import Policy
from hmnet_ros.nodes.calibration import REMEDY, Calibration
from hmnet_ros.nodes.detection import DetectionNode
from hmnet_ros.nodes.diagnostics import OK, WARN, Verdict
from hmnet_ros.nodes.interfaces import ROIS, TIMINGS
from hmnet_ros.nodes.running import run_node
from hmnet_ros.nodes.runtime import message_class
from hmnet_ros.nodes.topics import advertise

_LABELS = {
    "car": 1,
    "truck": 2,
    "bus": 3,
    "trailer": 4,
    "motorcycle": 5,
    "bicycle": 6,
    "pedestrian": 7,
    "person": 7,
    "animal": 8,
}
"""Those of ``ObjectClassification``. Any other class is 0, unknown."""


class AutowareNode(DetectionNode):
    def __init__(self) -> None:
        self._array = message_class(ROIS.type)
        self._entry = message_class("tier4_perception_msgs/msg/DetectedObjectWithFeature")
        if self._array is None:
            raise HmnetError("tier4_perception_msgs is missing: source your Autoware workspace")
        super().__init__("autoware")
        # Older releases take an object from autoware_auto_perception_msgs.
        package = type(self._entry().object).__module__.partition(".")[0]
        self._classification = message_class(f"{package}/msg/ObjectClassification")
        self._rois = advertise(self, ROIS)
        self._timing = message_class(TIMINGS[0].type)
        self._timings = [advertise(self, topic) for topic in TIMINGS if self._timing]
        self._calibration = Calibration(self)
        self._unrectified: CalibrationError | None = None
        self._published_s: float | None = None

    def policy(self) -> Policy:
        return replace(super().policy(), phase_ns=round(self.settings.publish_phase * MS))

    def verdicts(self) -> dict[str, Verdict]:
        verdict = Verdict(OK, "boxes are rectified" if self.settings.rectify else "not needed")
        if error := self._unrectified:
            cause = f"{error} on {self._calibration.topic}"
            verdict = Verdict(WARN, "boxes are not rectified", f"{cause}: {REMEDY}")
        return super().verdicts() | {"calibration": verdict}

    def publish_result(self, result: Detections, header: Header) -> None:
        message = self._array(header=header)
        columns = self._whole_pixels(result.boxes), result.scores, result.class_ids
        for (x1, y1, x2, y2), score, class_id in zip(*(c.tolist() for c in columns), strict=True):
            if x2 > x1 and y2 > y1:
                entry, label = self._entry(), _LABELS.get(self.classes[class_id].lower(), 0)
                entry.object.existence_probability = score
                entry.object.classification = [self._classification(label=label, probability=1.0)]
                entry.feature.roi = RegionOfInterest(
                    x_offset=x1, y_offset=y1, width=x2 - x1, height=y2 - y1
                )
                message.feature_objects.append(entry)
        self._rois.publish(message)
        self._publish_timings(header)
        super().publish_result(result, header)

    def _whole_pixels(self, boxes: NDArray[Any]) -> NDArray[np.int64]:
        sensor = self.live.engine.sensor
        try:
            if self.settings.rectify:
                boxes = Lens(self._calibration.info, sensor).rectified(boxes)
            self._unrectified = None
        except CalibrationError as error:
            self._unrectified = error
        return np.nan_to_num(boxes).clip(0, sensor * 2).round().astype(np.int64)

    def _publish_timings(self, header: Header) -> None:
        now, now_s = self.get_clock().now(), time.monotonic()
        before_s, self._published_s = self._published_s or now_s, now_s
        age_ms = (now.nanoseconds - Time.from_msg(header.stamp).nanoseconds) / MS
        values = 1000 * self.live.backlog_s, 1000 * (now_s - before_s), age_ms
        for publisher, value in zip(self._timings, values, strict=False):
            publisher.publish(self._timing(stamp=now.to_msg(), data=value))


def main() -> int:
    return run_node(AutowareNode)


if __name__ == "__main__":
    raise SystemExit(main())
