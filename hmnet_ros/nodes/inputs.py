"""Raw subscriptions that take whichever message type their publisher offers."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from typing import Any

from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy

from hmnet_ros.events.messages import EVENT_LAYOUTS, Message
from hmnet_ros.nodes.runtime import message_class

_FLOWING_S = 0.5


class Input:
    """One topic. It starts with the first of ``layouts``, so that the usual case loses nothing.

    Args:
        node: The owner.
        topic: Before remapping.
        layouts: Each acceptable type, and the type whose layout it has.
        depth: Of the middleware's queue.
        receive: Called on the executor's thread.
    """

    def __init__(
        self,
        node: Node,
        topic: str,
        layouts: Mapping[str, str],
        depth: int,
        receive: Callable[[Message], None],
    ) -> None:
        self._node, self._name, self._layouts, self._receive = node, topic, layouts, receive
        self._qos = QoSProfile(depth=depth, reliability=ReliabilityPolicy.BEST_EFFORT)
        self.last_arrival_s: float | None = None
        self._offered: set[str] = set()
        self._subscribe(next(iter(layouts)))

    @property
    def topic(self) -> str:
        return self._subscription.topic_name

    def follow_publisher(self) -> None:
        """Change type if the publishers offer only others."""
        if self.last_arrival_s and time.monotonic() - self.last_arrival_s < _FLOWING_S:
            return
        self._offered = {
            info.topic_type for info in self._node.get_publishers_info_by_topic(self.topic)
        }
        if self._type not in self._offered:
            for type_name in self._offered & self._layouts.keys():
                if message_class(type_name):
                    self.close()
                    self._subscribe(type_name)
                    return

    def why_silent(self) -> str:
        if self._type in self._offered:
            return f"{self.topic} has a publisher, which sends nothing"
        if missing := self._offered & self._layouts.keys():
            return f"{self.topic} carries {min(missing)}, whose package is not installed"
        if self._offered:
            return f"{self.topic} carries {min(self._offered)}, which is not an event message"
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

    def _subscribe(self, type_name: str) -> None:
        layout = self._layouts[type_name]

        def hand_over(data: Any) -> None:
            self.last_arrival_s = time.monotonic()
            self._receive(Message(layout, data))

        self._type = type_name
        self._subscription = self._node.create_subscription(
            message_class(type_name), self._name, hand_over, self._qos, raw=True
        )
