"""The node that stands in for Autoware's camera detector, and publishes ROIs for its fusion."""

from __future__ import annotations

import time
from dataclasses import asdict, replace

import numpy as np
from sensor_msgs.msg import CameraInfo, RegionOfInterest

from hmnet_ros.errors import CalibrationError, HmnetError
from hmnet_ros.events import MS
from hmnet_ros.events.messages import Header
from hmnet_ros.geometry.camera_model import CameraModel
from hmnet_ros.inference import Detections
from hmnet_ros.inference.live.overload import Policy
from hmnet_ros.nodes.core.conversions import ros_header
from hmnet_ros.nodes.core.diagnostics import ERROR, OK, WARN, Status
from hmnet_ros.nodes.core.fusion import autoware_label, for_fusion, fusion_refusal
from hmnet_ros.nodes.core.inputs import CALIBRATION_REMEDY, CalibrationInput
from hmnet_ros.nodes.core.interfaces import ROIS, ROIS_INFO, TIMINGS
from hmnet_ros.nodes.core.parameters import AutowareParameters
from hmnet_ros.nodes.core.process import message_class, run_node
from hmnet_ros.nodes.detection import DetectionNode


class AutowareNode(DetectionNode[AutowareParameters]):
    key = "autoware"

    def __init__(self) -> None:
        self._rois_class = message_class(ROIS.type)
        self._roi_class = message_class("tier4_perception_msgs/msg/DetectedObjectWithFeature")
        if self._rois_class is None:
            raise HmnetError("tier4_perception_msgs is missing: source your Autoware workspace")
        super().__init__()
        # The object's package depends on the release: older ones use autoware_auto_perception_msgs.
        package = type(self._roi_class().object).__module__.partition(".")[0]
        self._classification_class = message_class(f"{package}/msg/ObjectClassification")
        publishers = self.output.publishers
        self._rois, self._infos = publishers[ROIS.name], publishers[ROIS_INFO.name]
        self._timing_class = message_class(TIMINGS[0].type)
        self._timings = [publishers[topic.name] for topic in TIMINGS if self._timing_class]
        self._published_s: float | None = None

    @property
    def _calibration(self) -> CalibrationInput:
        return self.stream.calibration_input

    def policy(self) -> Policy:
        return replace(super().policy(), phase_ns=round(self.settings.publish_phase * MS))

    def frame_id(self) -> str:
        return super().frame_id() or self._calibration.frame_id

    def statuses(self) -> dict[str, Status]:
        return super().statuses() | {"calibration": self._calibration_status()}

    def publish_result(self, result: Detections, header: Header) -> None:
        try:
            camera = self._camera_model(header.frame_id)
        except CalibrationError:
            pass  # the ROIs are withheld, and the diagnostics say why
        else:
            self._publish_rois(result, header, camera)
        self._publish_timings(header)
        super().publish_result(result, header)

    def _camera_model(self, frame_id: str) -> CameraModel | None:
        """The camera model with which to rectify boxes, or None if ``rectify`` is false.

        Raises:
            CalibrationError: If fusion could not use the boxes.
        """
        if not frame_id:
            raise CalibrationError(
                "the events have no frame id, by which fusion finds its transform: set frame_id"
            )
        if not self.settings.rectify:
            return None
        try:
            return CameraModel(
                self._calibration.info, self.live.engine.sensor, self._calibration.source
            )
        except CalibrationError as error:
            raise CalibrationError(f"{error}: {CALIBRATION_REMEDY}") from error

    def _calibration_status(self) -> Status:
        if self.live.camera.sensor is None:
            return Status(OK, "waiting for events")
        try:
            camera = self._camera_model(self.frame_id())
        except CalibrationError as error:
            return Status(ERROR, "ROIs withheld", str(error))
        if camera is None:
            info = self._calibration.info
            if info is not None and (cause := fusion_refusal(for_fusion(info, rectified=False))):
                return Status(ERROR, "fusion refuses the lens", f"{cause}: set rectify to true")
        ok = Status(OK, "boxes are rectified" if camera else "boxes are in the distorted image")
        if self._infos.get_subscription_count() or self._calibration.info is None:
            return ok
        remedy = f"set fusion to read {self._infos.topic_name}"
        if self._calibration.received is None:
            cause = f"none arrives on {self._calibration.topic}"
            return Status(WARN, "fusion has no camera_info", f"{cause}: {remedy}")
        if cause := fusion_refusal(self._calibration.received):
            return Status(ERROR, "fusion refuses the camera_info", f"{cause}: {remedy}")
        return ok

    def _publish_rois(self, result: Detections, header: Header, camera: CameraModel | None) -> None:
        stamped, classes = ros_header(header), self.live.engine.spec.classes
        if self._calibration.info is not None:
            fields = asdict(for_fusion(self._calibration.info, rectified=camera is not None))
            self._infos.publish(CameraInfo(header=stamped, **fields))
        boxes = np.nan_to_num(camera.rectified(result.boxes) if camera else result.boxes)
        pixels = boxes.clip(0, self.live.engine.sensor * 2).round().astype(np.int64)
        message, columns = (
            self._rois_class(header=stamped),
            (pixels, result.scores, result.class_ids),
        )
        for (x1, y1, x2, y2), score, class_id in zip(*(c.tolist() for c in columns), strict=True):
            if x2 > x1 and y2 > y1:
                roi, label = self._roi_class(), autoware_label(classes[class_id])
                roi.object.existence_probability = score
                roi.object.classification = [
                    self._classification_class(label=label, probability=1.0)
                ]
                roi.feature.roi = RegionOfInterest(
                    x_offset=x1, y_offset=y1, width=x2 - x1, height=y2 - y1
                )
                message.feature_objects.append(roi)
        self._rois.publish(message)

    def _publish_timings(self, header: Header) -> None:
        now, now_s = self.get_clock().now(), time.monotonic()
        before_s, self._published_s = self._published_s or now_s, now_s
        age_ms = (now.nanoseconds - header.stamp_ns) / MS
        values = 1000 * self.live.backlog_s, 1000 * (now_s - before_s), age_ms
        for publisher, value in zip(self._timings, values, strict=False):
            publisher.publish(self._timing_class(stamp=now.to_msg(), data=value))


def main() -> int:
    return run_node(AutowareNode)


if __name__ == "__main__":
    raise SystemExit(main())
