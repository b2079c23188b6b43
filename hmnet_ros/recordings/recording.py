"""What every kind of recording offers."""

from __future__ import annotations

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hmnet_ros.errors import MessageError, RecordingError
from hmnet_ros.events import MS, Events, Frame
from hmnet_ros.events.counters import Counters
from hmnet_ros.events.messages import (
    EVENT_PACKET,
    IMAGE,
    Header,
    Message,
    as_cdr,
    event_packet,
    image_message,
)
from hmnet_ros.events.windows import MAX_GAP_NS
from hmnet_ros.recordings.time_units import END_OF_TIME_NS
from hmnet_ros.recordings.timing import in_time_order, with_stream_time

EVENTS_TOPIC = "/event_camera/events"
IMAGE_TOPIC = "/event_camera/image_raw"
_FRAME_ID = "camera"
_PACKET_NS = 10 * MS
_log = logging.getLogger(__name__)


class Topic(NamedTuple):
    name: str
    type: str
    reliable: bool
    depth: int


DRIVER_TOPICS = (
    Topic(EVENTS_TOPIC, EVENT_PACKET, False, 1000),
    Topic(IMAGE_TOPIC, IMAGE, True, 10),
)
"""As libcaer_driver offers them."""


class BagMessage(NamedTuple):
    """A message as it reached the recorder."""

    arrival_ns: int
    topic: str
    message: Message


class Recording(ABC):
    """One camera's recording. Each iteration yields its events and frames lazily, in time order.

    A damaged file yields all that is whole. The damage is logged, and listed in :attr:`damage`.

    Raises:
        RecordingError: On opening or while reading, where the file cannot be what it claims.
    """

    format: str
    width: int
    height: int
    encoding: str
    topics: list[Topic]
    """The events' topic first."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.counters = Counters()
        """What the latest iteration met."""
        self.damage: dict[Path, str] = {}
        """What has so far been found wrong with each of its files."""

    def __iter__(self) -> Iterator[Events | Frame]:
        self.counters = Counters()
        items = self._stored_items()
        return in_time_order(items) if len(self.topics) > 1 else items

    def describe_input(self) -> str:
        """Which events and frames are in use, as a sentence."""
        return f"Reading events {'and frames' if len(self.topics) > 1 else 'without frames'}."

    def since(self, t_ns: int) -> Iterator[Events | Frame]:
        """At least all from that time on. Only some formats can pass over what lies before."""
        return iter(self)

    @abstractmethod
    def _stored_items(self) -> Iterator[Events | Frame]:
        """The contents in the file's own order."""

    def _note_damage(self, file: Path, fault: str) -> None:
        """``fault`` completes a sentence that starts with the file. Only its first is kept."""
        if file not in self.damage:
            self.damage[file] = fault
            _log.warning("%s %s. Whatever is whole is read.", file, fault)

    def _valid(self, decoded: Events) -> Events:
        """Drop and count the events that lie off the sensor, or whose time is none."""
        events = inside = decoded.inside(self.width, self.height)
        if len(events) and events.t_ns.view(np.uint64).max() >= END_OF_TIME_NS:  # or negative
            events = events[events.t_ns.view(np.uint64) < END_OF_TIME_NS]
        self.counters.outside_events += len(decoded) - len(inside)
        self.counters.stray_events += len(inside) - len(events)
        self.counters.events += len(events)
        return events

    def deliveries(self) -> Iterator[BagMessage]:
        """The contents as messages, for playing."""
        yield from as_deliveries(self, self.width, self.height)
        self.require_events()

    def require_events(self) -> None:
        """Raises :class:`RecordingError` if the latest iteration met none."""
        if not self.counters.events:
            raise RecordingError(
                f"{self.path} has no events, and {self.counters.frames} frames: "
                "record the camera's event stream too"
            )

    def ros2_deliveries(self, warn: Callable[[str], object]) -> Iterator[BagMessage]:
        """The same as ROS 2 sends them, without any ROS 1 message too damaged to translate."""
        for delivery in self.deliveries():
            try:
                yield delivery._replace(message=as_cdr(delivery.message))
            except MessageError as error:
                warn(f"skipped a message: {error}")


def as_deliveries(items: Iterable[Events | Frame], width: int, height: int) -> Iterator[BagMessage]:
    """Messages as a driver would send them, each arriving at the time that the stream has reached.

    A stray arrives with the events around it.
    """
    seq, reached_ns, arrival_ns = 0, None, 0
    for now_ns, item in with_stream_time(_packets(items)):
        if now_ns != reached_ns:
            reached_ns = arrival_ns = now_ns
        if isinstance(item, Frame):
            if 0 < item.t_ns - arrival_ns <= MAX_GAP_NS:  # frames go on when events cease
                arrival_ns = item.t_ns
            yield BagMessage(arrival_ns, IMAGE_TOPIC, image_message(item, _FRAME_ID))
        else:
            header = Header(int(item.t_ns[0]), _FRAME_ID)
            yield BagMessage(
                arrival_ns, EVENTS_TOPIC, event_packet(item, header, width, height, seq)
            )
            seq += 1


def _packets(items: Iterable[Events | Frame]) -> Iterator[Events | Frame]:
    for item in items:
        if isinstance(item, Frame):
            yield item
        elif len(item):
            cuts = np.flatnonzero(np.diff((item.t_ns - item.t_ns[0]) // _PACKET_NS)) + 1
            yield from map(item.__getitem__, map(slice, [0, *cuts], [*cuts, len(item)]))
