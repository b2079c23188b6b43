"""Gives each frame of a stream the events since the frame before."""

from __future__ import annotations

from collections import deque
from typing import NamedTuple

from hmnet_ros.events import MS, Events, Frame
from hmnet_ros.events.counters import Counters
from hmnet_ros.events.windows import LATE_NS, MAX_GAP_NS, MAX_WINDOW_EVENTS
from hmnet_ros.recordings.timing import end_ns, start_ns

_FIRST_SPAN_NS = 40 * MS
"""Of a frame that has none before it."""
_MAX_WAIT_NS = 100 * MS
"""A frame goes without its events once the frames have run this far ahead of them."""
_MAX_PACKETS = 4000


class Pair(NamedTuple):
    frame: Frame
    events: Events
    after_jump: bool


class FrameEventSynchronizer:
    """Pairs by stamp, whatever the order of arrival. A jump is one in the frames' time."""

    def __init__(self, counters: Counters) -> None:
        self._counters = counters
        self._packets: deque[Events] = deque()
        self._held = 0
        self._frames: deque[tuple[Frame, int, bool]] = deque()
        self._paired: deque[Pair] = deque()
        self._last: Frame | None = None
        self._suspect: Frame | None = None

    def add(self, item: Events | Frame) -> None:
        if isinstance(item, Frame):
            self._add_frame(item)
        elif len(item):
            if self._packets and start_ns(item) < end_ns(self._packets[-1]) - 5 * LATE_NS:
                self._end_pass(end_ns(item))
            self._packets.append(item)
            self._held += len(item)
            while len(self._packets) > 1 and (
                self._held > MAX_WINDOW_EVENTS or len(self._packets) > _MAX_PACKETS
            ):
                self._held -= len(self._packets.popleft())

    def pop(self, at_end: bool = False) -> Pair | None:
        """The next frame whose events are in, or None."""
        if self._paired:
            return self._paired.popleft()
        if not self._frames:
            return None
        frame = self._frames[0][0]
        closed = self._packets and end_ns(self._packets[-1]) >= frame.t_ns
        if not (at_end or closed or abs(self._frames[-1][0].t_ns - frame.t_ns) > _MAX_WAIT_NS):
            return None
        return self._pair()

    def _end_pass(self, now_ns: int) -> None:
        """The events' time has stepped back. Those that are held must not serve twice."""
        while self._frames and self._frames[0][0].t_ns > now_ns + _MAX_WAIT_NS:
            self._paired.append(self._pair())
        self._packets, self._held = deque(), 0

    def _pair(self) -> Pair:
        frame, span_ns, after_jump = self._frames.popleft()
        from_ns = frame.t_ns - span_ns
        while len(self._packets) > 1 and end_ns(self._packets[0]) < from_ns - LATE_NS:
            self._held -= len(self._packets.popleft())
        events = Events.join([e for e in self._packets if start_ns(e) < frame.t_ns + LATE_NS])
        events = events[(events.t_ns >= from_ns) & (events.t_ns < frame.t_ns)]
        return Pair(frame, events, after_jump)

    def _add_frame(self, frame: Frame) -> None:
        """A frame out of step with the last counts only once the next one follows it."""
        suspect, self._suspect = self._suspect, None
        if self._last is None:
            self._admit(frame, _FIRST_SPAN_NS)
        elif _follows(frame, self._last):
            self._counters.late_frames += suspect is not None
            self._admit(frame, frame.t_ns - self._last.t_ns)
        elif suspect is not None and _follows(frame, suspect):
            self._counters.resets += 1
            self._admit(suspect, _FIRST_SPAN_NS, after_jump=True)
            self._admit(frame, frame.t_ns - suspect.t_ns)
        else:
            self._counters.late_frames += suspect is not None
            self._suspect = frame

    def _admit(self, frame: Frame, span_ns: int, after_jump: bool = False) -> None:
        self._frames.append((frame, span_ns, after_jump))
        self._last = frame


def _follows(frame: Frame, before: Frame) -> bool:
    return 0 < frame.t_ns - before.t_ns <= MAX_GAP_NS
