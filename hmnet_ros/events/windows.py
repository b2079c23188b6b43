"""Cuts a stream of events into windows, by event time alone."""

from __future__ import annotations

from collections import deque
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hmnet_ros.common.jit import kernel
from hmnet_ros.events.counters import Counters
from hmnet_ros.events.data import MS, STEP_NS, Events
from hmnet_ros.events.jumps import LATE_NS, MAX_GAP_NS, is_near

MAX_WINDOW_EVENTS = 4_000_000
FRAME_LEAD_NS = 100 * MS
"""How far a frame may be ahead of events that are still on their way."""

_GAP_EVENTS = 8
"""This many events confirm a gap. A jump needs ``_JUMP_EVENTS``, over ``_JUMP_SPAN_NS``."""
_JUMP_EVENTS = 16
_JUMP_SPAN_NS = 50 * MS
"""Longer than a packet, so that one with a wrong time resets nothing. Shorter than the warm-up."""


class Window(NamedTuple):
    """The events from ``start_ns`` up to, but not including, ``end_ns``."""

    start_ns: int
    end_ns: int
    events: Events
    after_jump: bool


@kernel
def _count_within(t_ns: NDArray[np.int64], low: int, high: int) -> tuple[int, int]:
    """How many times lie in [low, high) before one does not, and how many of them are late."""
    late = 0
    for i in range(len(t_ns)):
        if not low <= t_ns[i] < high:
            return i, late
        late += t_ns[i] < low + LATE_NS
    return len(t_ns), late


@kernel
def _extend_run(
    t_ns: NDArray[np.int64], run: NDArray[np.int64], low: int, high: int, gap: bool
) -> tuple[int, bool]:
    """Add times to a run (first, newest, count) until one ends or confirms it.

    A time ends the run if it does not fit it, or if it lies in [low, high), as expected before.
    """
    for i in range(len(t_ns)):
        if (
            low <= t_ns[i] < high
            or not run[1] - LATE_NS <= t_ns[i] <= run[1] + MAX_GAP_NS + STEP_NS
        ):
            return i, False
        run[1], run[2] = max(run[1], t_ns[i]), run[2] + 1
        lasting = run[2] >= _JUMP_EVENTS and run[1] - run[0] >= _JUMP_SPAN_NS
        if (gap and run[2] >= _GAP_EVENTS) or lasting or run[2] >= MAX_WINDOW_EVENTS:
            return i + 1, True
    return len(t_ns), False


class _FrameClock:
    """Follows the frames' stamps, so that time goes on when events cease."""

    def __init__(self) -> None:
        self.reached_ns: int | None = None
        """How far frames have gone on from the open window without a jump. None if none has."""
        self.passed_ns: int | None = None
        """No earlier event is expected any more. None unless a frame came after the last events."""
        self._frame_ns: int | None = None
        self._follows_frame = False
        self._lead_ns = 0
        self._jump_ns: int | None = None

    def note_events(self, first_ns: int) -> None:
        if self._follows_frame and self._frame_ns is not None:
            # If frames arrive ahead of their events, allow for that lead when events cease.
            self._lead_ns = max(0, self._frame_ns - first_ns)
        self._follows_frame = False
        self.passed_ns = self._jump_ns = None

    def note_frame(self, t_ns: int, open_ns: int | None) -> int | None:
        """Returns the time to which the frames have jumped, once that is confirmed."""
        before_ns, self._frame_ns, self._follows_frame = self._frame_ns, t_ns, True
        reached_ns, now_ns, jump_ns = self.reached_ns, t_ns - self._lead_ns, None
        if not (is_near(t_ns, reached_ns) or is_near(t_ns, open_ns)):
            if self._jump_ns is None or not is_near(t_ns, before_ns):
                self._jump_ns = t_ns
            if reached_ns is None or now_ns - self._jump_ns <= MAX_GAP_NS:
                return None
            reached_ns = jump_ns = self._jump_ns
        # The frame before has to agree, so that one wrong stamp moves nothing.
        self.passed_ns = None if reached_ns is None else min(reached_ns, now_ns - FRAME_LEAD_NS)
        self.reached_ns, self._jump_ns = t_ns, None
        return jump_ns


class Windower:
    """Takes events with :meth:`push`, and gives the windows that they close with :meth:`pop`.

    Each event is judged only by those before it, so it does not matter how they are split. Events
    far from the open window are set aside as a run, until those after them confirm a gap or a jump,
    or show them to be strays. When events cease for longer than a gap, the frames that are noted
    with :meth:`note_frame` close the windows.
    """

    def __init__(self, start_ns: int | None = None, counters: Counters | None = None) -> None:
        self.counters = counters or Counters()
        self.duration_ns = STEP_NS
        """The length of the windows that open from now on."""
        self._start_ns, self._end_ns = start_ns or 0, (start_ns or 0) + STEP_NS
        self._started, self._skips_earlier = start_ns is not None, start_ns is not None
        self._after_jump = self._resumes = self._has_events = False
        self._trusted = 0
        self._input: deque[Events] = deque()
        self._open: list[Events] = []
        self._open_count = 0
        self._run: list[Events] = []
        self._run_state = np.zeros(3, np.int64)
        self._frames = _FrameClock()
        self._ceased_ns: int | None = None
        """The start of the first window that frames closed. None while events close them."""

    def push(self, events: Events) -> None:
        if self._skips_earlier:
            begun = events.t_ns >= self._start_ns
            self._skips_earlier = not begun.any()
            events = events[len(events) if self._skips_earlier else int(begun.argmax()) :]
        if len(events):
            self._input.append(events)
            self._frames.note_events(events.t_ns.item(0))

    def note_frame(self, t_ns: int) -> None:
        """Note a frame's time. Frames that come before any event start nothing."""
        jump_ns = self._frames.note_frame(t_ns, self._end_ns if self._has_events else None)
        if jump_ns is not None and not self._input:
            self._jump_to(jump_ns)

    def pop(self) -> Window | None:
        """The next closed window, or None if it takes more of the stream to close one."""
        while self._input:
            t_ns = self._input[0].t_ns.item(0)
            if not self._started:
                self._started = True
                self._open_at(t_ns)
            elif self._resumes and t_ns >= self._end_ns:
                self._open_at(t_ns - (t_ns - self._end_ns) % STEP_NS)
            self._resumes = False
            low, high = self._start_ns - LATE_NS, self._end_ns + LATE_NS
            if self._ceased_ns is not None and self._ceased_ns - LATE_NS <= t_ns < low:
                overtaken, _ = _count_within(self._input[0].t_ns, self._ceased_ns - LATE_NS, low)
                self.counters.dropped_events += len(self._take(overtaken))
            elif self._run or not (self._trusted or low <= t_ns < high):
                self._examine_run(low, high)
            elif t_ns >= self._end_ns:
                return self._close()
            else:
                count, late = _count_within(self._input[0].t_ns, low, self._end_ns)
                self.counters.late_events += late
                self._admit(self._take(max(count, 1)))
        passed_ns = self._frames.passed_ns
        return None if passed_ns is None else self._pop_by_frames(passed_ns)

    def flush(self) -> list[Window]:
        """Close all windows up to the last event's, as at the end of a stream.

        If the frames went on well past that event, close those up to the last frame too.
        """
        windows = list(iter(self.pop, None))
        if self._run:
            self._settle_run(confirmed=self._run_is_gap())
            windows += iter(self.pop, None)
        last_ns = self._frames.reached_ns
        if last_ns is not None and (
            self._ceased_ns is not None or last_ns - self._end_ns > FRAME_LEAD_NS
        ):
            while self._start_ns <= last_ns:
                windows.append(self._close())
        return [*windows, self._close()] if self._open else windows

    def discard(self) -> None:
        """Drop the events that wait. The windows go on at the next event, as if none had passed."""
        self.counters.dropped_events += sum(map(len, [*self._input, *self._run, *self._open]))
        self._input, self._run, self._open = deque(), [], []
        self._trusted = self._open_count = 0
        self._resumes = True

    def _pop_by_frames(self, passed_ns: int) -> Window | None:
        if self._run and self._run_is_gap() and self._run_state[0] < passed_ns + LATE_NS:
            self._settle_run(confirmed=True)
            return self.pop()
        if self._ceased_ns is None:
            # Until then the events may only be held up, and nothing is lost by waiting for them.
            if passed_ns + FRAME_LEAD_NS - self._end_ns <= MAX_GAP_NS:
                return None
            self._ceased_ns = self._start_ns
        if passed_ns < self._end_ns:
            return None
        if self._resumes:
            self._resumes = False
            self._open_at(passed_ns - (passed_ns - self._end_ns) % STEP_NS - self.duration_ns)
        return self._close()

    def _jump_to(self, start_ns: int) -> None:
        self.counters.resets += 1
        self._after_jump, self._ceased_ns = True, None
        self._open_at(start_ns)

    def _take(self, count: int) -> Events:
        events = self._input.popleft()
        self._trusted = max(0, self._trusted - count)
        if count == len(events):
            return events
        self._input.appendleft(events[count:])
        return events[:count]

    def _admit(self, events: Events) -> None:
        self._ceased_ns, self._has_events = None, True
        count, room = len(events), MAX_WINDOW_EVENTS - self._open_count
        if count > room:
            self.counters.dropped_events += count - room
            events, count = events[:room], room
        if count:
            self._open.append(events)
            self._open_count += count

    def _open_at(self, start_ns: int) -> None:
        self._start_ns, self._end_ns = start_ns, start_ns + self.duration_ns
        self._open, self._open_count = [], 0

    def _close(self) -> Window:
        window = Window(self._start_ns, self._end_ns, Events.join(self._open), self._after_jump)
        self.counters.empty_windows += not self._open
        self._after_jump = False
        self._open_at(self._end_ns)
        return window

    def _run_is_gap(self) -> bool:
        first_ns, frames_ns = int(self._run_state[0]), self._frames.reached_ns
        return self._end_ns <= first_ns <= max(self._end_ns, frames_ns or 0) + MAX_GAP_NS

    def _examine_run(self, low: int, high: int) -> None:
        t_ns = self._input[0].t_ns
        if not self._run:
            self._run_state[:] = t_ns[0], t_ns[0], 0
        count, confirmed = _extend_run(t_ns, self._run_state, low, high, self._run_is_gap())
        if count or not self._run:
            self._run.append(self._take(max(count, 1)))
        if confirmed or count < len(t_ns):
            self._settle_run(confirmed)

    def _settle_run(self, confirmed: bool) -> None:
        run, self._run = Events.join(self._run), []
        if not confirmed:
            self.counters.stray_events += len(run)
            return
        if not self._run_is_gap():
            self._frames = _FrameClock()
            self._jump_to(int(run.t_ns[0]))
        self._input.appendleft(run)
        self._trusted = len(run)
