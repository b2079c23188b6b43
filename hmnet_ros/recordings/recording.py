"""The interface of a recording, and how a stream is turned into ROS messages for playback."""

from __future__ import annotations

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from copy import copy
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hmnet_ros.errors import CalibrationError, MessageError, RecordingError, SettingError
from hmnet_ros.events import MS, Events, Frame
from hmnet_ros.events.counters import Counters
from hmnet_ros.events.jumps import end_ns, follows, start_ns, with_stream_time
from hmnet_ros.events.messages import (
    EVENT_PACKET,
    IMAGE,
    IMAGE_TYPES,
    Header,
    Message,
    as_cdr,
    event_packet,
    image_message,
)
from hmnet_ros.events.synchronizer import in_time_order
from hmnet_ros.geometry.calibration import Calibration
from hmnet_ros.geometry.registration import FrameRegistration
from hmnet_ros.geometry.registration_options import RegistrationOptions
from hmnet_ros.recordings.time_units import END_OF_TIME_NS

EVENTS_TOPIC = "/event_camera/events"
IMAGE_TOPIC = "/event_camera/image_raw"
_FRAME_ID = "camera"
_PACKET_NS = 10 * MS
_MAX_SCANNED_BYTES = 256 << 20
_log = logging.getLogger(__name__)


class BagTopic(NamedTuple):
    """A recorded topic, with the QoS that its publisher offered."""

    name: str
    type: str
    reliable: bool
    depth: int


DRIVER_TOPICS = (
    BagTopic(EVENTS_TOPIC, EVENT_PACKET, False, 1000),
    BagTopic(IMAGE_TOPIC, IMAGE, True, 10),
)
"""The topics of libcaer_driver, which stand in where a file has no topics of its own."""


class BagMessage(NamedTuple):
    """A message as it reached the recorder."""

    arrival_ns: int
    topic: str
    message: Message


class Recording(ABC):
    """One camera's recording. Each iteration yields its events and frames lazily, in time order.

    A damaged file yields all that is intact. The damage is logged, and listed in :attr:`damage`.

    Raises:
        RecordingError: On opening or while reading, where the file cannot be what it claims.
    """

    format: str
    width: int
    height: int
    encoding: str
    topics: list[BagTopic]
    """The topics in use, with that of the events first."""
    frame_id = _FRAME_ID
    separate_frames = False
    """Whether the frames come from another camera than the events."""
    frame_info_topic: BagTopic | None = None
    """A separate frame camera's ``camera_info``, which is among the topics too."""
    registration: FrameRegistration | None = None
    """What warps the frames into the events' view, if :meth:`register_frames` was told how."""
    _seeks = False
    """Whether :meth:`since` skips the earlier items without reading them."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.counters = Counters()
        """The counts of the latest iteration."""
        self.damage: dict[Path, str] = {}
        """What has so far been found wrong with each of its files."""

    def __iter__(self) -> Iterator[Events | Frame]:
        self.counters = Counters()
        items = self._stored_items()
        return self._registered(in_time_order(items)) if self.has_frames else items

    @property
    def has_frames(self) -> bool:
        return any(topic.type in IMAGE_TYPES for topic in self.topics)

    @cached_property
    def duration_ns(self) -> int | None:
        """About how long it lasts. None if it would take long to find out."""
        if not self._seeks and self.path.stat().st_size > _MAX_SCANNED_BYTES:
            return None
        scan = copy(self)
        scan.topics, last = self.topics[:1], None
        first = next((item for item in scan if isinstance(item, Events)), None)
        for item in scan.since(END_OF_TIME_NS - 1):
            last = item if isinstance(item, Events) else last
        return max(0, end_ns(last) - start_ns(first)) or None if first and last else None

    def calibration(self) -> Calibration | None:
        """The event camera's recorded ``camera_info``, if it holds a calibration of this sensor."""
        return None

    def frame_calibration(self) -> Calibration | None:
        """Likewise for a separate frame camera."""
        return None

    def register_frames(
        self, options: RegistrationOptions, calibration: Calibration | None = None
    ) -> str:
        """From now on, yield the frames warped into the events' view, if the options say how.

        ``calibration`` replaces the event camera's recorded one. Returns a sentence for the user,
        which is empty if the frames are the event camera's own.

        Raises:
            CalibrationError: If the frames cannot be warped as the options ask.
            SettingError: If the options are malformed, or there are no frames for them.
        """
        self.registration, registration = None, FrameRegistration(options)
        wanted = self.has_frames and (registration.enabled or self.separate_frames)
        frame = next((item for item in self if isinstance(item, Frame)), None) if wanted else None
        if frame is None:
            if registration.enabled:
                raise SettingError(f"{self.path} has no frames to align: set image_topic")
            return ""
        registration.event_info = calibration or self.calibration()
        registration.frame_info = self.frame_calibration()
        if registration(frame, (self.width, self.height)) is None:
            raise CalibrationError(registration.problem)
        self.registration = registration if registration.enabled else None
        return registration.describe()

    def describe_input(self) -> str:
        """Which events and frames are in use, as a sentence."""
        return f"Reading events {'and frames' if self.has_frames else 'without frames'}."

    def since(self, t_ns: int) -> Iterator[Events | Frame]:
        """Everything from that time on. A format that cannot seek yields the earlier items too."""
        return iter(self)

    @abstractmethod
    def _stored_items(self) -> Iterator[Events | Frame]:
        """The contents in the file's own order."""

    def _registered(self, items: Iterator[Events | Frame]) -> Iterator[Events | Frame]:
        for item in items:
            if isinstance(item, Events) or self.registration is None:
                yield item
            elif frame := self.registration(item, (self.width, self.height)):
                yield frame
            else:
                raise CalibrationError(self.registration.problem)

    def _note_damage(self, file: Path, fault: str) -> None:
        """``fault`` completes a sentence that starts with the file. Only its first is kept."""
        if file not in self.damage:
            self.damage[file] = fault
            _log.warning("%s %s. Whatever is whole is read.", file, fault)

    def _valid(self, decoded: Events) -> Events:
        """Drop and count the events that lie off the sensor, or that have no valid time."""
        events = inside = decoded.inside(self.width, self.height)
        if len(events) and events.t_ns.view(np.uint64).max() >= END_OF_TIME_NS:  # or negative
            events = events[events.t_ns.view(np.uint64) < END_OF_TIME_NS]
        self.counters.outside_events += len(decoded) - len(inside)
        self.counters.stray_events += len(inside) - len(events)
        self.counters.events += len(events)
        return events

    def messages(self) -> Iterator[BagMessage]:
        """The contents as serialised ROS messages, for playing or converting."""
        yield from as_bag_messages(self, self.width, self.height)
        self.require_events()

    def require_events(self) -> None:
        """Raises :class:`RecordingError` if the latest iteration found no events."""
        if not self.counters.events:
            raise RecordingError(
                f"{self.path} has no events, and {self.counters.frames} frames: "
                "record the camera's event stream too"
            )

    def ros2_messages(self, warn: Callable[[str], object]) -> Iterator[BagMessage]:
        """Like :meth:`messages`, but all in CDR. A ROS 1 message that is damaged is skipped."""
        for bag_message in self.messages():
            try:
                yield bag_message._replace(message=as_cdr(bag_message.message))
            except MessageError as error:
                warn(f"skipped a message: {error}")


def as_bag_messages(
    items: Iterable[Events | Frame], width: int, height: int
) -> Iterator[BagMessage]:
    """Messages as a driver would send them, each arriving at the time that the stream has reached.

    A stray arrives with the events around it.
    """
    seq, reached_ns, arrival_ns = 0, None, 0
    for now_ns, item in with_stream_time(as_packets(items)):
        if now_ns != reached_ns:
            reached_ns = arrival_ns = now_ns
        if isinstance(item, Frame):
            if follows(item.t_ns, arrival_ns):  # frames go on when events cease
                arrival_ns = item.t_ns
            yield BagMessage(arrival_ns, IMAGE_TOPIC, image_message(item, _FRAME_ID))
        else:
            header = Header(int(item.t_ns[0]), _FRAME_ID)
            yield BagMessage(
                arrival_ns, EVENTS_TOPIC, event_packet(item, header, width, height, seq)
            )
            seq += 1


def as_packets(items: Iterable[Events | Frame]) -> Iterator[Events | Frame]:
    for item in items:
        if isinstance(item, Frame):
            yield item
        elif len(item):
            cuts = np.flatnonzero(np.diff((item.t_ns - item.t_ns[0]) // _PACKET_NS)) + 1
            yield from map(item.__getitem__, map(slice, [0, *cuts], [*cuts, len(item)]))
