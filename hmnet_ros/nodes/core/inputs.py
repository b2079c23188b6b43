"""Raw subscriptions that take whichever message type their publisher offers."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from rclpy.qos import QoSCompatibility, ReliabilityPolicy, qos_check_compatible
from rclpy.subscription import Subscription

from hmnet_ros.events.messages import Message
from hmnet_ros.nodes.core.interfaces import EVENTS, FRAMES, Topic
from hmnet_ros.nodes.core.managed import ManagedNode
from hmnet_ros.nodes.core.runtime import message_class
from hmnet_ros.nodes.core.topics import subscribe

_FLOWING_S = 0.5
_KINDS = {EVENTS.name: ("event", "events_topic"), FRAMES.name: ("image", "image_topic")}
"""What each input carries, and the launch argument that names its topic."""
_GIVES_MESSAGE_INFO = hasattr(Subscription, "CallbackType")
"""Humble's rclpy does not."""


class Input:
    """One topic. It starts with its declared type, so that the usual case loses nothing.

    Args:
        node: The owner.
        topic: Its declaration.
        layouts: Each acceptable type, and the type whose layout it has.
        receive: Called on the executor's thread, with a message and how many were lost before it.
    """

    def __init__(
        self,
        node: ManagedNode,
        topic: Topic,
        layouts: Mapping[str, str],
        receive: Callable[[Message, int], None],
    ) -> None:
        self._node, self._topic, self._layouts, self._receive = node, topic, layouts, receive
        self._arrival_s: float | None = None
        self._number: int | None = None
        self._subscribe(topic.type)

    @property
    def topic(self) -> str:
        return self._subscription.topic_name

    @property
    def silent_s(self) -> float | None:
        """Since the last message, or None before the first."""
        return None if self._arrival_s is None else time.monotonic() - self._arrival_s

    def is_replayed(self) -> bool:
        """Whether nothing but ``hmnet play`` or ``ros2 bag play`` publishes here, if anything."""
        return all(info.node_name.endswith("_player") for info in self._publishers())

    def follow_publisher(self) -> None:
        """While nothing flows, change to the type and the reliability that suit the publishers."""
        if (self.silent_s or _FLOWING_S) < _FLOWING_S:
            return
        publishers, type_name = self._publishers(), self._topic.type
        if not publishers:
            self._number = None
        offered = {info.topic_type for info in publishers}
        if type_name not in offered:
            type_name = next(filter(message_class, offered & self._layouts.keys()), type_name)
        wanted = type_name, self._is_reliable_bag(publishers)
        if wanted != (self._topic.type, self._reliable):
            self.close()
            self._subscribe(*wanted)

    def why_silent(self) -> str:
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
        callback = self._hand_over if _GIVES_MESSAGE_INFO else partial(self._hand_over, info={})
        self._subscription = subscribe(self._node, self._topic, callback, True, reliable)

    def _hand_over(self, data: bytes, info: Mapping[str, Any]) -> None:
        self._arrival_s = time.monotonic()
        lost = self._count_lost(info.get("publication_sequence_number"))
        self._receive(Message(self._layouts[self._topic.type], data), lost)

    def _count_lost(self, number: int | None) -> int:
        """By the middleware's numbers, which start at 1 for each publisher. Some give none."""
        before, self._number = self._number, number
        if number is None or number in (1, (before or 0) + 1):
            return 0
        if self._node.count_publishers(self.topic) != 1:
            return 0
        if before is not None and number > before:
            return number - before - 1
        # What a driver sent before it was found is no loss, but the start of a recording is.
        return number - 1 if self.is_replayed() else 0
