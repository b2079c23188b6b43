"""The tracking node."""

from __future__ import annotations

from collections import deque
from functools import partial
from typing import Any, cast

from rclpy.time import Time
from std_msgs.msg import Header
from vision_msgs.msg import BoundingBox2D, Detection2DArray

from hmnet_ros import msg
from hmnet_ros.errors import SettingError
from hmnet_ros.geometry.boxes import check_box
from hmnet_ros.inference import Follower, Track
from hmnet_ros.nodes.core.base import HmnetNode
from hmnet_ros.nodes.core.box_output import BoxOutput, class_name, corners
from hmnet_ros.nodes.core.diagnostics import OK, WARN, Status
from hmnet_ros.nodes.core.interfaces import DETECTIONS_IN, TARGET, TARGET_ID, TRACK
from hmnet_ros.nodes.core.running import run_node
from hmnet_ros.nodes.core.topics import advertise, subscribe


class TrackingNode(HmnetNode):
    """The latest choice of a target wins, from whichever parameter or topic it came."""

    def __init__(self) -> None:
        super().__init__("tracking")
        self._boxes = BoxOutput(self)
        self._tracks = advertise(self, TRACK)
        self._choices: deque[tuple[list[float], int | None, str, str]] = deque(maxlen=1)
        self._wanted_id = ""
        self._detections: Any = None
        self.change({"target_id": self.settings.target_id, "target": self.settings.target})
        subscribe(self, TARGET, self._on_box)
        subscribe(self, TARGET_ID, lambda m: self._choose_id(m.data))

    @property
    def _follower(self) -> Follower:
        return cast(Follower, self.live.engine)

    def change(self, changes: dict[str, Any]) -> None:
        target = changes.get("target", "")
        sensor = self.live.camera.sensor if self.configured else None
        box = None if target == "" else check_box(target, sensor)
        super().change(changes)
        if box:
            self._choose(box)
        elif changes.get("target_id"):
            self._choose_id(str(changes["target_id"]))

    def forget_stream(self) -> None:
        super().forget_stream()
        self._choose_id("")
        self.live.soon(self._choices.clear)

    def on_item(self, item: Any) -> None:
        """Hands a choice over on the worker's thread, where the sensor's size is known."""
        super().on_item(item)
        while self._choices:
            try:
                self._follower.aim(*self._choices.pop())
            except SettingError as error:
                self.get_logger().error(f"refused a target: {error}")

    def publish_result(self, result: Track, header: Header) -> None:
        box, state = result.box.tolist(), getattr(msg.Track, result.state.upper())
        self._tracks.publish(
            msg.Track(header=header, state=state, target=result.target, score=result.score, box=box)
        )
        name, identity = result.class_name or "target", result.detection_id or result.target
        found = [(box, result.score, name, identity)]
        self._boxes.publish(found if result.state == "tracking" else [], header)

    def statuses(self) -> dict[str, Status]:
        return super().statuses() | {"target": self._judge_target()}

    def _judge_target(self) -> Status:
        state, choose = self._follower.latest.state, "set target or target_id, or publish to either"
        if self.live.counters.events and not self.live.counters.steps:
            remedy = "the tracker needs 2 or more a second: set image_topic"
            return Status(WARN, "waiting for frames", remedy)
        if self._wanted_id:
            cause = f"no id {self._wanted_id} on {self._detections.topic_name}"
            return Status(WARN, "waiting for a target", cause)
        if state == "tracking":
            return Status(OK, "tracking")
        return Status(WARN, "target lost" if state == "lost" else "waiting for a target", choose)

    def _on_box(self, box: BoundingBox2D) -> None:
        self._choose(corners(box))

    def _choose(
        self, box: list[float], t_ns: int | None = None, identity: str = "", name: str = ""
    ) -> None:
        self._choose_id("")
        choose = partial(self._choices.append, (box, t_ns, identity, name))
        if self.configured:
            self.live.soon(choose)  # in order with any reset
        else:
            choose()

    def _choose_id(self, identity: str) -> None:
        """Detections are read only while an id is sought, as there are 200 a second."""
        self._wanted_id = identity.strip()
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
                self._choose(corners(detection.bbox), t_ns, detection.id, class_name(detection))
                return


def main() -> int:
    return run_node(TrackingNode)


if __name__ == "__main__":
    raise SystemExit(main())
