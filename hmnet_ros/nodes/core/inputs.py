"""A model node's subscriptions: the events, the frames and the camera's calibration."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from rclpy.qos import QoSCompatibility, ReliabilityPolicy, qos_check_compatible

from hmnet_ros.errors import MessageError
from hmnet_ros.events.messages import CAMERA_INFO, IMAGE_TYPES, Message, deserialise
from hmnet_ros.geometry.calibration import read_calibration
from hmnet_ros.nodes.core.interfaces import CALIBRATION, EVENTS, FRAMES, TopicSpec
from hmnet_ros.nodes.core.process import message_class
from hmnet_ros.nodes.core.receiver import Receiver
from hmnet_ros.recordings.topics import info_topic

IMAGE_LAYOUTS = {name: name for name in IMAGE_TYPES}
CALIBRATION_REMEDY = (
    "calibrate the event camera, and give calibration:=FILE or set camera_info_topic"
)
_FLOWING_S = 0.5
"""A topic counts as flowing for this long after a message."""
_KINDS = {EVENTS.name: ("event", "events_topic"), FRAMES.name: ("image", "image_topic")}
"""What each input carries, and the launch argument that names its topic."""
_STAMP_END = 12
"""A serialised message's stamp ends at this byte."""


class Input:
    """A subscription to serialised messages, of whichever accepted type the publisher offers.

    It starts with the topic's declared type, so that no message is lost in the usual case.

    Args:
        receiver: Its node is the one that subscribes.
        topic: The topic's declaration.
        layouts: Maps each accepted type to the type that is decoded in the same way.
        receive: Called on the receiver's thread, with a message and how many were lost before it.
    """

    def __init__(
        self,
        receiver: Receiver,
        topic: TopicSpec,
        layouts: Mapping[str, str],
        receive: Callable[[Message, int], None],
    ) -> None:
        self._receiver, self._node = receiver, receiver.node
        self._topic, self._layouts, self._receive = topic, layouts, receive
        self.topic: str = self._node.resolve_topic_name(topic.name)
        self._arrival_s: float | None = None
        self._sequence_number: int | None = None
        self.was_replayed = False
        """Whether the latest publishers that fell silent were players of a recording."""
        self._subscribe(topic.type)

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
        if publishers:
            self.was_replayed = self.is_replayed()
        else:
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
        self._receiver.unsubscribe(self._subscription)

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
        self._subscription = self._receiver.subscribe(self._topic, self._on_message, reliable)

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

    def __init__(self, receiver: Receiver, path: str = "", topic: TopicSpec = CALIBRATION) -> None:
        self._from_file = read_calibration(path) if path else None
        self.received: Any = None
        """The latest message on the topic, or None. It is a new object only if it has changed."""
        self._content = b""
        self.topic: str = receiver.subscribe(topic, self._keep).topic_name
        self.source = path or f"camera_info on {self.topic}"

    @property
    def info(self) -> Any:
        """The calibration from the file, or else the latest on the topic, or else None."""
        return self._from_file or self.received

    @property
    def frame_id(self) -> str:
        return self.received.header.frame_id if self.received else ""

    def _keep(self, data: bytes, _: object) -> None:
        if data[_STAMP_END:] != self._content:
            self._content = data[_STAMP_END:]
            with suppress(MessageError):
                self.received = deserialise(Message(CAMERA_INFO, data))


def frame_calibration_topic(node: Any) -> TopicSpec | None:
    """The ``camera_info`` beside a node's frames, or None if that is the event camera's own."""
    name = info_topic(node.resolve_topic_name(FRAMES.name))
    own = node.resolve_topic_name(name) == node.resolve_topic_name(CALIBRATION.name)
    return None if own else CALIBRATION._replace(name=name)
