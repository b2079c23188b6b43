"""What every kind of recording offers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from bisect import insort
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hmnet_ros.errors import MessageError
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

EVENTS_TOPIC = "/event_camera/events"
IMAGE_TOPIC = "/event_camera/image_raw"
_FRAME_ID = "camera"
_PACKET_NS = 10 * MS

_LOOK_AHEAD_NS = 250 * MS
"""How much later than the events of its time a frame may be stored, and still come out in order."""
_MOST_HELD_PACKETS = 4000
_MOST_HELD_FRAMES = 64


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


class Delivery(NamedTuple):
    """A message as it reached the recorder."""

    arrival_ns: int
    topic: str
    message: Message


class Recording(ABC):
    """One camera's recording. Each iteration yields its events and frames lazily, in time order.

    Raises:
        RecordingError: On opening or while reading, where the file is damaged.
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

    def __iter__(self) -> Iterator[Events | Frame]:
        self.counters = Counters()
        return _in_time_order(self._stored_items())

    def since(self, t_ns: int) -> Iterator[Events | Frame]:
        """At least all from that time on. Only some formats can pass over what lies before."""
        return iter(self)

    @abstractmethod
    def _stored_items(self) -> Iterator[Events | Frame]:
        """The contents in the file's own order."""

    def deliveries(self) -> Iterator[Delivery]:
        """The contents as messages, for playing."""
        return as_deliveries(self._stored_items(), self.width, self.height)

    def ros2_deliveries(self, warn: Callable[[str], object]) -> Iterator[Delivery]:
        """The same as ROS 2 sends them, without any ROS 1 message too damaged to translate."""
        for delivery in self.deliveries():
            try:
                yield delivery._replace(message=as_cdr(delivery.message))
            except MessageError as error:
                warn(f"skipped a message: {error}")


def as_deliveries(items: Iterable[Events | Frame], width: int, height: int) -> Iterator[Delivery]:
    """Messages as a driver would send them, each arriving with the newest event before it."""
    seq = now_ns = 0
    for item in items:
        if isinstance(item, Frame):
            now_ns = now_ns or item.t_ns
            yield Delivery(now_ns, IMAGE_TOPIC, image_message(item, _FRAME_ID))
        elif len(item):
            cuts = np.flatnonzero(np.diff((item.t_ns - item.t_ns[0]) // _PACKET_NS)) + 1
            for start, stop in zip([0, *cuts], [*cuts, len(item)], strict=True):
                events = item[start:stop]
                now_ns, header = int(events.t_ns[-1]), Header(int(events.t_ns[0]), _FRAME_ID)
                yield Delivery(
                    now_ns, EVENTS_TOPIC, event_packet(events, header, width, height, seq)
                )
                seq += 1


def _in_time_order(items: Iterable[Events | Frame]) -> Iterator[Events | Frame]:
    """Put each frame between the events before and after it. Events keep their order."""
    held: deque[Events] = deque()
    frames: list[Frame] = []

    def release() -> Iterator[Events | Frame]:
        events = held.popleft()
        while frames and frames[0].t_ns <= events.t_ns[-1]:
            cut = int(np.searchsorted(events.t_ns[:-1], frames[0].t_ns))
            if cut:
                yield events[:cut]
            yield frames.pop(0)
            events = events[cut:]
        yield events

    for item in items:
        if isinstance(item, Frame):
            insort(frames, item, key=lambda frame: frame.t_ns)
            while len(frames) > _MOST_HELD_FRAMES:
                yield from release() if held else [frames.pop(0)]
            continue
        while held and (
            not 0 <= int(item.t_ns[-1]) - int(held[0].t_ns[-1]) <= _LOOK_AHEAD_NS
            or len(held) >= _MOST_HELD_PACKETS
        ):
            yield from release()
        held.append(item)
    while held:
        yield from release()
    yield from frames
