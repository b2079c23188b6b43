"""Turns one camera's messages, in order of arrival, into events and frames on one clock."""

from __future__ import annotations

import zlib
from collections import deque

import numpy as np
from numpy.typing import NDArray

from hmnet_ros.errors import MessageError, SettingError
from hmnet_ros.events.clock import HostClock
from hmnet_ros.events.codecs import WORD_TYPES, PayloadDecoder
from hmnet_ros.events.counters import Counters
from hmnet_ros.events.data import MS, SECOND, Events, Frame, check_sensor
from hmnet_ros.events.images import decode_image
from hmnet_ros.events.jumps import is_near
from hmnet_ros.events.messages import (
    IMAGE_TYPES,
    MAX_MESSAGE_BYTES,
    EventMessage,
    Header,
    Message,
    event_packet,
    image_message,
    read_event_message,
)

_LIBCAER_PACKET_NS = 10 * MS
_MAX_MISFIT_FRAMES = 3
"""After this many frames in a row that fit neither clock, frames are timed by their arrival."""
_MAX_TRUSTED_LOSS = 100
"""A longer gap in the sequence numbers may be damage, so the next packet must confirm it."""
_MAX_LOST = 1_000_000


class CameraStream:
    """Decodes messages, and keeps track of losses, repeats, the sensor's size and the clocks."""

    def __init__(self, counters: Counters | None = None) -> None:
        self.counters = counters or Counters()
        self.sensor: tuple[int, int] | None = None
        """Width and height in the latest event message."""
        self.frame_id = ""
        self.encoding = ""
        self.separate_frames = False
        """Whether the latest frame came from another camera than the events."""
        self.newest_ns: int | None = None
        """The time of the latest event."""
        self.clock = HostClock(self.counters)
        self.read_packets = self.missed_packets = 0
        """How many event messages were decoded, and how many were lost, dropped or bad."""
        self._decoder = PayloadDecoder()
        self._seq: int | None = None
        self._checksums: deque[int] = deque(maxlen=4)
        self._unconfirmed_sender: tuple[int, int, str] | None = None
        self._early_images: deque[tuple[Header, NDArray[np.uint8]]] = deque(maxlen=4)
        self._misfits = self._unconfirmed_loss = self._unread = 0
        self._frame_seen_at_ns: int | None = None
        """The latest event's time when the last frame came."""
        self._frames_on_host_clock: bool | None = None

    def read(self, message: Message, lost_before: int = 0) -> list[Events | Frame]:
        """Decode a message. A bad one is counted, and raises :class:`MessageError`.

        Images are held back until the first event, which shows what clock they are on.
        ``lost_before`` is how many messages the middleware lost on this topic just before this one.
        """
        is_image, seq = message.type in IMAGE_TYPES, self._seq
        try:
            if len(message.data) > MAX_MESSAGE_BYTES:
                raise MessageError(
                    f"a message of {len(message.data)} bytes is past the 64 MiB limit"
                )
            if is_image:
                self.counters.lost_frames += lost_before
                self._early_images.append(decode_image(message))
                self.counters.frames += 1
                events = Events.allocate()
            else:
                events = self._read_events(message, lost_before)
        except (MessageError, SettingError) as error:
            self.counters.bad_messages += 1
            if not is_image:
                self.note_unread(1, numbered=self._seq != seq)
            raise MessageError(str(error)) from error
        items: list[Events | Frame] = []
        while self._early_images and self.newest_ns is not None:
            header, pixels = self._early_images.popleft()
            self.separate_frames = self.is_separate(header, pixels)
            items.append(Frame(self._frame_time(header, pixels, self.newest_ns), pixels))
        return [*items, events] if len(events) else items

    def note_unread(self, count: int, numbered: bool = False) -> None:
        """Note event messages that came but gave no events, so that they do not count as lost.

        ``numbered`` says that their sequence numbers were seen.
        """
        self.missed_packets += count
        self._unread += 0 if numbered else count
        self._decoder.note_loss()

    def is_separate(self, header: Header, pixels: NDArray[np.uint8]) -> bool:
        """Whether an image has another size or frame id than the events, as another camera's."""
        other_id = header.frame_id != self.frame_id and "" not in (header.frame_id, self.frame_id)
        return other_id or pixels.shape[1::-1] != self.sensor

    def _read_events(self, raw: Message, lost_before: int) -> Events:
        self.counters.messages += 1
        message = read_event_message(raw)
        check_sensor(message.width, message.height)
        if self._is_repeat(raw.data, message):
            self.counters.repeated_packets += 1
            return Events.allocate()
        self._confirm_camera(message)
        self._follow_seq(message.seq, lost_before)
        decoded = message.content
        if not isinstance(decoded, Events):
            decoded = self._decoder.decode(message.encoding, decoded, message.time_base_ns)
        self.read_packets += 1
        self.sensor = message.width, message.height
        self.frame_id, self.encoding = message.header.frame_id, message.encoding
        events = decoded.inside(*self.sensor)
        self.counters.outside_events += len(decoded) - (count := len(events))
        self.counters.events += count
        if count:
            self.newest_ns = newest_ns = events.t_ns.item(-1)
            self._follow_clock(message, events.t_ns.item(0), newest_ns)
        return events

    def _is_repeat(self, data: bytes, message: EventMessage) -> bool:
        # Without a number or a stamp, two payloads may be equal and both real.
        if not len(message.content) or not (
            message.seq or message.header.stamp_ns or message.seq is None
        ):
            return False
        checksum = zlib.crc32(data[:512] + data[-512:], len(data))
        if checksum in self._checksums:
            return True
        self._checksums.append(checksum)
        return False

    def _confirm_camera(self, message: EventMessage) -> None:
        """Another size restarts the model, so one damaged packet must not be enough for that."""
        sender = width, height, frame_id = message.width, message.height, message.header.frame_id
        announced, self._unconfirmed_sender = self._unconfirmed_sender, None
        if self.sensor and sender not in (announced, (*self.sensor, self.frame_id)):
            self._unconfirmed_sender = sender
            raise MessageError(
                f"a packet of {width}x{height} pixels from {frame_id[:40]!r} follows those of "
                f"{self.sensor[0]}x{self.sensor[1]} from {self.frame_id[:40]!r}"
            )

    def _follow_seq(self, seq: int | None, lost_before: int) -> None:
        """Count lost packets by their sequence numbers, or else by the middleware's count."""
        before, self._seq = self._seq, seq
        unconfirmed, unread, self._unconfirmed_loss, self._unread = (
            self._unconfirmed_loss,
            self._unread,
            0,
            0,
        )
        if seq is None or before is None:
            self._count_lost(lost_before)
            return
        if seq > before:
            self._count_lost(min(unconfirmed, _MAX_LOST))
        else:
            before -= unconfirmed  # that number was damaged
        missing = seq - before - 1 - unread
        if seq < before:
            self._count_lost(lost_before)
            self._decoder.note_restart()
        elif missing > 0:
            self._unconfirmed_loss = missing if missing > _MAX_TRUSTED_LOSS else 0
            self._count_lost(missing - self._unconfirmed_loss)
            self._decoder.note_loss()

    def _count_lost(self, count: int) -> None:
        self.counters.lost_packets += count
        self.missed_packets += count

    def _follow_clock(self, message: EventMessage, first_ns: int, last_ns: int) -> None:
        stamp_ns = message.header.stamp_ns
        if message.seq is None:
            # The drivers of EventArray stamp it on the events' clock, or with nonsense near zero.
            if stamp_ns > last_ns + SECOND:
                self.clock.observe(last_ns, stamp_ns)
        elif stamp_ns:
            # The stamp is the arrival of the first buffer. libcaer holds that back for 10 ms.
            held_ns = _LIBCAER_PACKET_NS if message.encoding.startswith("libcaer") else 0
            self.clock.observe(min(first_ns + held_ns, last_ns), stamp_ns)

    def _frame_time(self, header: Header, pixels: NDArray[np.uint8], newest_ns: int) -> int:
        """A DAVIS stamps its own frames on the events' clock; any other camera on the host's."""
        foreign = header.frame_id != self.frame_id and pixels.shape[1::-1] != self.sensor
        readings = {False: header.stamp_ns, True: header.stamp_ns - self.clock.offset_ns}
        events_go_on, self._frame_seen_at_ns = newest_ns != self._frame_seen_at_ns, newest_ns
        for on_host_clock in (foreign, not foreign):
            if is_near(readings[on_host_clock], newest_ns):
                self._misfits, self._frames_on_host_clock = 0, on_host_clock
                return readings[on_host_clock]
        # When events cease, correct frames run ahead of the last event. Those are no misfits.
        known = self._frames_on_host_clock
        self._misfits += events_go_on or known is None
        if self._misfits < _MAX_MISFIT_FRAMES:  # it may be the first sign of a jump or a pause
            return readings[foreign if known is None else known]
        self.counters.unclocked_frames += 1
        return newest_ns


def warm_up_decoders() -> None:
    """Build the message readers and load the compiled decoders, so that no live message waits."""
    header, camera = Header(0, ""), CameraStream()
    camera.read(event_packet(Events.allocate(), header, 1, 1, 0))
    camera.read(image_message(Frame(0, np.zeros((1, 1), np.uint8)), ""))
    for encoding in WORD_TYPES:
        PayloadDecoder().decode(encoding, np.zeros(8, np.uint8), 0)
