"""Matches frames with events by their stamps.

* :class:`FrameQueue` picks the frame for HMNet's slowest memory, z3, which takes one every 45 ms.
* :class:`FrameEventSynchronizer` gives each of a tracker's frames the events that led up to it.
* :func:`in_time_order` and :func:`with_frames` interleave a recording's frames with its events.
"""

from __future__ import annotations

from bisect import insort
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hmnet_ros.events.counters import Counters
from hmnet_ros.events.data import MS, Events, Frame
from hmnet_ros.events.jumps import (
    LATE_NS,
    end_ns,
    follows,
    is_near,
    start_ns,
    steps_back,
    with_stream_time,
)
from hmnet_ros.events.windows import FRAME_LEAD_NS, MAX_WINDOW_EVENTS

_MAX_HELD_FRAMES = 64
_MAX_HELD_PACKETS = 4000
_FIRST_SPAN_NS = 40 * MS
"""A frame that has no frame before it is given the events of this long."""
_LOOK_AHEAD_NS = 250 * MS
"""How much later than the events of its time a frame may be stored, and still come out in order."""


class FrameQueue:
    """Holds frames until the model is due for one.

    Frames are chosen by stamp, so their order of arrival does not matter unless one comes too late.
    """

    def __init__(self, counters: Counters) -> None:
        self._counters = counters
        self._waiting: deque[Frame] = deque(maxlen=_MAX_HELD_FRAMES)
        self._served_ns: int | None = None

    def add(self, frame: Frame) -> None:
        if self._served_ns is not None and follows(self._served_ns, frame.t_ns):
            self._counters.late_frames += 1
        self._waiting.append(frame)

    def take(self, before_ns: int) -> Frame | None:
        """The newest unused frame from at most a gap before this time. Older ones are dropped."""
        self._served_ns = before_ns
        due = [frame for frame in self._waiting if follows(before_ns, frame.t_ns)]
        self._keep([frame for frame in self._waiting if frame not in due])
        self._counters.frames_used += bool(due)
        return max(reversed(due), key=lambda frame: frame.t_ns, default=None)

    def restart(self, t_ns: int) -> None:
        """Forget the frames from before a jump to ``t_ns``, but keep those that came early."""
        self._served_ns = None
        self._keep([frame for frame in self._waiting if is_near(frame.t_ns, t_ns)])

    def _keep(self, frames: list[Frame]) -> None:
        self._waiting = deque(frames, _MAX_HELD_FRAMES)


class Pair(NamedTuple):
    """A frame, with the events since the frame before it."""

    frame: Frame
    events: Events
    after_jump: bool


class FrameEventSynchronizer:
    """Pairs each frame with the events since the frame before, whatever their order of arrival.

    Jumps in time are judged by the frames' stamps, not by the events'.
    """

    def __init__(self, counters: Counters) -> None:
        self._counters = counters
        self._packets: deque[Events] = deque()
        self._held_events = 0
        self._frames: deque[tuple[Frame, int, bool]] = deque()  # frame, span in ns, after a jump
        self._paired: deque[Pair] = deque()
        self._last: Frame | None = None
        self._unconfirmed: Frame | None = None

    def add(self, item: Events | Frame) -> None:
        if isinstance(item, Frame):
            self._add_frame(item)
        elif len(item):
            self._add_events(item)

    def pop(self, at_end: bool = False) -> Pair | None:
        """The next frame whose events have all arrived, or None.

        A frame stops waiting for its events at the end of the stream, or once later frames have
        run ``FRAME_LEAD_NS`` ahead of it.
        """
        if self._paired:
            return self._paired.popleft()
        if not self._frames:
            return None
        frame = self._frames[0][0]
        closed = self._packets and end_ns(self._packets[-1]) >= frame.t_ns
        if not (at_end or closed or abs(self._frames[-1][0].t_ns - frame.t_ns) > FRAME_LEAD_NS):
            return None
        return self._pair()

    def _add_events(self, events: Events) -> None:
        if self._packets and steps_back(start_ns(events), end_ns(self._packets[-1])):
            self._restart_events(end_ns(events))
        self._packets.append(events)
        self._held_events += len(events)
        while len(self._packets) > 1 and (
            self._held_events > MAX_WINDOW_EVENTS or len(self._packets) > _MAX_HELD_PACKETS
        ):
            self._held_events -= len(self._packets.popleft())

    def _restart_events(self, now_ns: int) -> None:
        """Pair the frames from before a step back, and drop their events so none is used twice."""
        while self._frames and self._frames[0][0].t_ns > now_ns + FRAME_LEAD_NS:
            self._paired.append(self._pair())
        self._packets, self._held_events = deque(), 0

    def _pair(self) -> Pair:
        frame, span_ns, after_jump = self._frames.popleft()
        from_ns = frame.t_ns - span_ns
        while len(self._packets) > 1 and end_ns(self._packets[0]) < from_ns - LATE_NS:
            self._held_events -= len(self._packets.popleft())
        events = Events.join([e for e in self._packets if start_ns(e) < frame.t_ns + LATE_NS])
        events = events[(events.t_ns >= from_ns) & (events.t_ns < frame.t_ns)]
        return Pair(frame, events, after_jump)

    def _add_frame(self, frame: Frame) -> None:
        """A frame that does not follow the last one is a jump only if the next one follows it."""
        unconfirmed, self._unconfirmed = self._unconfirmed, None
        if self._last is None:
            self._admit(frame, _FIRST_SPAN_NS)
        elif follows(frame.t_ns, self._last.t_ns):
            self._counters.late_frames += unconfirmed is not None
            self._admit(frame, frame.t_ns - self._last.t_ns)
        elif unconfirmed is not None and follows(frame.t_ns, unconfirmed.t_ns):
            self._counters.resets += 1
            self._admit(unconfirmed, _FIRST_SPAN_NS, after_jump=True)
            self._admit(frame, frame.t_ns - unconfirmed.t_ns)
        else:
            self._counters.late_frames += unconfirmed is not None
            self._unconfirmed = frame

    def _admit(self, frame: Frame, span_ns: int, after_jump: bool = False) -> None:
        self._frames.append((frame, span_ns, after_jump))
        self._last = frame


def in_time_order(items: Iterable[Events | Frame]) -> Iterator[Events | Frame]:
    """Move each frame of a stream between the events before and after its stamp.

    The events keep their order. They are held back for a while, as a frame is stored later than
    the events of its time.
    """
    held: deque[tuple[int, Events]] = deque()
    frames: list[Frame] = []

    def release() -> Iterator[Events | Frame]:
        reached_ns, events = held.popleft()
        due = [frame for frame in frames if frame.t_ns <= reached_ns]
        del frames[: len(due)]
        return _interleave(events, due)

    for now_ns, item in with_stream_time(items):
        if isinstance(item, Frame):
            insort(frames, item, key=lambda frame: frame.t_ns)
            while len(frames) > _MAX_HELD_FRAMES:
                yield from release() if held else [frames.pop(0)]
            continue
        if held and now_ns < held[-1][0]:  # the clock restarts, and each frame stays with its half
            middle_ns = (now_ns + held[0][0]) // 2
            restarted = [frame for frame in frames if frame.t_ns < middle_ns]
            del frames[: len(restarted)]
            while held:
                yield from release()
            yield from frames
            frames[:] = restarted
        while held and (now_ns - held[0][0] > _LOOK_AHEAD_NS or len(held) >= _MAX_HELD_PACKETS):
            yield from release()
        held.append((now_ns, item))
    while held:
        yield from release()
    yield from frames


def with_frames(
    chunks: Iterable[Events],
    stamps_ns: NDArray[np.int64],
    read: Callable[[int], NDArray[Any]],
    from_ns: int,
) -> Iterator[Events | Frame]:
    """Interleave events with frames that are stored apart from them.

    Args:
        chunks: The events, in time order.
        stamps_ns: Every frame's stamp, rising.
        read: Gives a frame's pixels by its index. It is called only when that frame is due.
        from_ns: Earlier frames are left out.
    """
    index = int(np.searchsorted(stamps_ns, from_ns))

    def frames_until(t_ns: float) -> Iterator[Frame]:
        nonlocal index
        while index < len(stamps_ns) and stamps_ns[index] <= t_ns:
            yield Frame(int(stamps_ns[index]), read(index))
            index += 1

    for events in filter(len, chunks):
        yield from _interleave(events, frames_until(end_ns(events)))
    yield from frames_until(np.inf)


def _interleave(events: Events, frames: Iterable[Frame]) -> Iterator[Events | Frame]:
    """Split a packet at each frame's stamp. Its last event always comes after the frames."""
    for frame in frames:
        if cut := int(np.searchsorted(events.t_ns[:-1], frame.t_ns)):
            yield events[:cut]
            events = events[cut:]
        yield frame
    yield events
