"""A model node's subscriptions: the events, the frames and the camera's calibration."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from dataclasses import asdict
from functools import partial
from typing import Any

from rclpy.node import Node
from rclpy.qos import QoSCompatibility, ReliabilityPolicy, qos_check_compatible
from rclpy.subscription import Subscription
from sensor_msgs.msg import CameraInfo

from hmnet_ros.events.messages import Message
from hmnet_ros.geometry.calibration import read_calibration
from hmnet_ros.nodes.core.declare import subscribe
from hmnet_ros.nodes.core.interfaces import CALIBRATION, EVENTS, FRAMES, TopicSpec
from hmnet_ros.nodes.core.lifecycle import ManagedNode
from hmnet_ros.nodes.core.process import message_class

CALIBRATION_REMEDY = (
    "calibrate the event camera, and give calibration:=FILE or set camera_info_topic"
)
_FLOWING_S = 0.5
"""A topic counts as flowing for this long after a message."""
_KINDS = {EVENTS.name: ("event", "events_topic"), FRAMES.name: ("image", "image_topic")}
"""What each input carries, and the launch argument that names its topic."""
_GIVES_MESSAGE_INFO = hasattr(Subscription, "CallbackType")
"""Whether callbacks can get a message's sequence number. In Humble they cannot."""


class Input:
    """A subscription to serialised messages, of whichever accepted type the publisher offers.

    It starts with the topic's declared type, so that no message is lost in the usual case.

    Args:
        node: The node that subscribes.
        topic: The topic's declaration.
        layouts: Maps each accepted type to the type that is decoded in the same way.
        receive: Called on the executor's thread, with a message and how many were lost before it.
    """

    def __init__(
        self,
        node: ManagedNode,
        topic: TopicSpec,
        layouts: Mapping[str, str],
        receive: Callable[[Message, int], None],
    ) -> None:
        self._node, self._topic, self._layouts, self._receive = node, topic, layouts, receive
        self._arrival_s: float | None = None
        self._sequence_number: int | None = None
        self._subscribe(topic.type)

    @property
    def topic(self) -> str:
        return self._subscription.topic_name

    @property
    def silent_s(self) -> float | None:
        """The time since the last message, or None before the first."""
        return None if self._arrival_s is None else time.monotonic() - self._arrival_s

    def is_replayed(self) -> bool:
        """Whether every publisher on the topic is ``hmnet play`` or ``ros2 bag play``."""
        return all(info.node_name.endswith("_player") for info in self._publishers())

    def follow_publisher(self) -> None:
        """While nothing flows, change to the type and the reliability that suit the publishers."""
        if (self.silent_s or _FLOWING_S) < _FLOWING_S:
            return
        publishers, type_name = self._publishers(), self._topic.type
        if not publishers:
            self._sequence_number = None
        offered = {info.topic_type for info in publishers}
        if type_name not in offered:
            type_name = next(filter(message_class, offered & self._layouts.keys()), type_name)
        wanted = type_name, self._is_reliable_bag(publishers)
        if wanted != (self._topic.type, self._reliable):
            self.close()
            self._subscribe(*wanted)

    def why_silent(self) -> str:
        """The likely reason why no messages arrive, for the diagnostics."""
        publishers = self._publishers()
        offered = {info.topic_type for info in publishers}
        if self._topic.type in offered:
            ours = self._subscription.qos_profile
            fits = (qos_check_compatible(info.qos_profile, ours)[0] for info in publishers)
            if all(fit == QoSCompatibility.ERROR for fit in fits):
                return f"{self.topic} is published with a QoS that qos_overrides rules out"
            return f"{self.topic} has a publisher, which sends nothing: check the driver"
        if missing := offered & self._layouts.keys():
            return f"{self.topic} carries {min(missing)}, whose package is not installed"
        kind, argument = _KINDS[self._topic.name]
        if offered:
            return f"{self.topic} carries {min(offered)}, which is not an {kind} message"
        others = [
            topic
            for topic, types in self._node.get_topic_names_and_types()
            if self._layouts.keys() & types
            and "hmnet_" not in topic
            and self._node.count_publishers(topic)
        ]
        hint = (
            f"set {argument} to one of {', '.join(others)}" if others else f"no {kind} topic exists"
        )
        return f"nothing publishes {self.topic}; {hint}"

    def close(self) -> None:
        self._node.destroy_subscription(self._subscription)

    def _publishers(self) -> list[Any]:
        return self._node.get_publishers_info_by_topic(self.topic)

    def _is_reliable_bag(self, publishers: list[Any]) -> bool:
        """``ros2 bag play`` sends in bursts, which best effort does not survive.

        A live driver stays best effort, as waiting for one lost message would delay all others.
        """
        chosen = f"qos_overrides.{self.topic}.subscription.reliability" in self._node.overridden
        offers = {(info.node_name, info.qos_profile.reliability) for info in publishers}
        return not chosen and offers == {("rosbag2_player", ReliabilityPolicy.RELIABLE)}

    def _subscribe(self, type_name: str, reliable: bool = False) -> None:
        self._topic, self._reliable = self._topic._replace(type=type_name), reliable
        callback = self._on_message if _GIVES_MESSAGE_INFO else partial(self._on_message, info={})
        self._subscription = subscribe(
            self._node, self._topic, callback, raw=True, force_reliable=reliable
        )

    def _on_message(self, data: bytes, info: Mapping[str, Any]) -> None:
        self._arrival_s = time.monotonic()
        lost = self._count_lost(info.get("publication_sequence_number"))
        self._receive(Message(self._layouts[self._topic.type], data), lost)

    def _count_lost(self, number: int | None) -> int:
        """How many messages were lost just before the one with this sequence number.

        The middleware numbers each publisher's messages from 1. Some middlewares give no number.
        """
        before, self._sequence_number = self._sequence_number, number
        if number is None or number in (1, (before or 0) + 1):
            return 0
        if self._node.count_publishers(self.topic) != 1:
            return 0
        if before is not None and number > before:
            return number - before - 1
        # What a driver sent before discovery is not a loss, but the start of a recording is.
        return number - 1 if self.is_replayed() else 0


class CalibrationInput:
    """The camera's calibration, from a file or else from ``camera_info``. Any thread may read it.

    Raises:
        CalibrationError: If ``path`` is given and is not a usable calibration.
    """

    def __init__(self, node: Node, path: str) -> None:
        self._from_file = CameraInfo(**asdict(read_calibration(path))) if path else None
        self.received: Any = None
        """The latest message on the topic, or None."""
        self.topic: str = subscribe(node, CALIBRATION, self._keep).topic_name
        self.source = path or f"camera_info on {self.topic}"

    @property
    def info(self) -> Any:
        """The ``CameraInfo`` from the file, or else the latest on the topic, or else None."""
        return self._from_file or self.received

    @property
    def frame_id(self) -> str:
        return self.received.header.frame_id if self.received else ""

    def _keep(self, info: CameraInfo) -> None:
        self.received = info
