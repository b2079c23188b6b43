"""Raw subscriptions that take whichever message type their publisher offers."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from typing import Any

from rclpy.node import Node
from rclpy.qos import QoSCompatibility, qos_check_compatible

from hmnet_ros.events.messages import EVENT_LAYOUTS, Message
from hmnet_ros.nodes.interfaces import Topic
from hmnet_ros.nodes.runtime import message_class
from hmnet_ros.nodes.topics import subscribe

_FLOWING_S = 0.5


class Input:
    """One topic. It starts with its declared type, so that the usual case loses nothing.

    Args:
        node: The owner.
        topic: Its declaration.
        layouts: Each acceptable type, and the type whose layout it has.
        receive: Called on the executor's thread.
    """

    def __init__(
        self,
        node: Node,
        topic: Topic,
        layouts: Mapping[str, str],
        receive: Callable[[Message], None],
    ) -> None:
        self._node, self._topic, self._layouts, self._receive = node, topic, layouts, receive
        self._arrival_s: float | None = None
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
        """Change type if the publishers offer only others."""
        if (self.silent_s or _FLOWING_S) < _FLOWING_S:
            return
        offered = {info.topic_type for info in self._publishers()}
        if self._topic.type not in offered:
            for type_name in offered & self._layouts.keys():
                if message_class(type_name):
                    self.close()
                    self._subscribe(type_name)
                    return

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
        if offered:
            return f"{self.topic} carries {min(offered)}, which is not an event message"
        others = [
            topic
            for topic, types in self._node.get_topic_names_and_types()
            if EVENT_LAYOUTS.keys() & types and self._node.count_publishers(topic)
        ]
        hint = (
            f"set events_topic to one of {', '.join(others)}" if others else "no event topic exists"
        )
        return f"nothing publishes {self.topic}; {hint}"

    def close(self) -> None:
        self._node.destroy_subscription(self._subscription)

    def _publishers(self) -> list[Any]:
        return self._node.get_publishers_info_by_topic(self.topic)

    def _subscribe(self, type_name: str) -> None:
        layout = self._layouts[type_name]

        def hand_over(data: Any) -> None:
            self._arrival_s = time.monotonic()
            self._receive(Message(layout, data))

        self._topic = self._topic._replace(type=type_name)
        self._subscription = subscribe(self._node, self._topic, hand_over, raw=True)
