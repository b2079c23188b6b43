"""The tracking node, which follows one chosen object from frame to frame."""

from __future__ import annotations

from collections import deque
from functools import partial
from typing import Any, NamedTuple, cast

from rclpy.time import Time
from vision_msgs.msg import BoundingBox2D, Detection2DArray

from hmnet_ros.errors import SettingError
from hmnet_ros.geometry.boxes import check_box
from hmnet_ros.inference import Follower, Track
from hmnet_ros.nodes.core.base import HmnetNode
from hmnet_ros.nodes.core.conversions import class_name, corners
from hmnet_ros.nodes.core.declare import subscribe
from hmnet_ros.nodes.core.diagnostics import OK, WARN, Status
from hmnet_ros.nodes.core.interfaces import DETECTIONS_IN, TARGET, TARGET_ID
from hmnet_ros.nodes.core.parameters import TrackingParameters
from hmnet_ros.nodes.core.process import run_node


class _Target(NamedTuple):
    """A target that was chosen and that the tracker has yet to start on."""

    box: list[float]
    t_ns: int | None = None
    """The event time at which the box held, if that is known."""
    detection_id: str = ""
    class_name: str = ""


class TrackingNode(HmnetNode[TrackingParameters, Track]):
    """The latest choice of a target wins, from whichever parameter or topic it came."""

    key = task = "tracking"
    steps_on_frames = True

    def __init__(self) -> None:
        super().__init__()
        self._pending_targets: deque[_Target] = deque(maxlen=1)
        self._wanted_id = ""
        self._detections: Any = None
        self.update_settings({"target_id": self.settings.target_id, "target": self.settings.target})
        subscribe(self, TARGET, self._on_box)
        subscribe(self, TARGET_ID, lambda m: self._choose_id(m.data))

    @property
    def _follower(self) -> Follower:
        return cast(Follower, self.live.engine)

    def update_settings(self, changes: dict[str, Any]) -> None:
        target = changes.get("target", "")
        sensor = self.live.camera.sensor if self.configured else None
        box = None if target == "" else check_box(target, sensor)
        super().update_settings(changes)
        if box:
            self._choose(_Target(box))
        elif changes.get("target_id"):
            self._choose_id(str(changes["target_id"]))

    def forget_stream(self) -> None:
        super().forget_stream()
        self._choose_id("")
        self.live.soon(self._pending_targets.clear)

    def on_item(self, item: Any) -> None:
        """Start on a chosen target. This runs on the worker's thread, where the sensor is known."""
        super().on_item(item)
        while self._pending_targets:
            try:
                self._follower.aim(*self._pending_targets.pop())
            except SettingError as error:
                self.get_logger().error(f"refused a target: {error}")

    def statuses(self) -> dict[str, Status]:
        return super().statuses() | {"target": self._target_status()}

    def _target_status(self) -> Status:
        state, choose = self._follower.latest.state, "set target or target_id, or publish to either"
        if self.live.counters.events and not self.live.counters.steps:
            remedy = "the tracker needs at least 2 frames per second: set image_topic"
            return Status(WARN, "waiting for frames", remedy)
        if self._wanted_id:
            cause = f"no id {self._wanted_id} on {self._detections.topic_name}"
            return Status(WARN, "waiting for a target", cause)
        if state == "tracking":
            return Status(OK, "tracking")
        return Status(WARN, "target lost" if state == "lost" else "waiting for a target", choose)

    def _on_box(self, box: BoundingBox2D) -> None:
        self._choose(_Target(corners(box)))

    def _choose(self, target: _Target) -> None:
        self._choose_id("")
        choose = partial(self._pending_targets.append, target)
        if self.configured:
            self.live.soon(choose)  # so that it keeps its order with any reset
        else:
            choose()

    def _choose_id(self, object_id: str) -> None:
        """Subscribe to the detections only while an id is wanted, as 200 arrive per second."""
        self._wanted_id = object_id.strip()
        if self._detections is not None:
            self.destroy_subscription(self._detections)
        self._detections = None
        if self._wanted_id:
            self._detections = subscribe(self, DETECTIONS_IN, self._on_detections)

    def _on_detections(self, message: Detection2DArray) -> None:
        for detection in message.detections:
            if detection.id == self._wanted_id and self.configured:
                stamp_ns = Time.from_msg(message.header.stamp).nanoseconds
                t_ns = stamp_ns - self.live.camera.clock.offset_ns
                box = corners(detection.bbox)
                self._choose(_Target(box, t_ns, detection.id, class_name(detection)))
                return


def main() -> int:
    return run_node(TrackingNode)


if __name__ == "__main__":
    raise SystemExit(main())
