"""The time that a stream has reached in spite of strays, and frames put in their place by it."""

from __future__ import annotations

from bisect import insort
from collections import deque
from collections.abc import Iterable, Iterator

import numpy as np

from hmnet_ros.events import MS, Events, Frame
from hmnet_ros.events.windows import MAX_GAP_NS

_IN_STEP_NS = 50 * MS
"""A longer step in either direction counts only if as much of the stream after it agrees."""
_NEIGHBOURS = 9
_MAX_WITNESSES = 64
_LOOK_AHEAD_NS = 250 * MS
"""How much later than the events of its time a frame may be stored, and still come out in order."""
_MAX_HELD_PACKETS = 4000
_MAX_HELD_FRAMES = 64


def end_ns(events: Events) -> int:
    """The last event's time, or that of its neighbours if it is a stray."""
    times = events.t_ns[-_NEIGHBOURS:].tolist()
    median = sorted(times)[len(times) // 2]
    return times[-1] if abs(times[-1] - median) <= MAX_GAP_NS else median


def start_ns(events: Events) -> int:
    """Likewise for the first event."""
    return end_ns(events[:_NEIGHBOURS][::-1])


def with_stream_time(items: Iterable[Events | Frame]) -> Iterator[tuple[int, Events | Frame]]:
    """Each item, with the time that the events have reached. No event is left out.

    Strays leave the time where it is. It falls only where the clock restarts. Before the first
    event, it is each frame's own.
    """
    source = (item for item in items if isinstance(item, Frame) or len(item))
    ahead: deque[Events | Frame] = deque()

    def next_ns() -> int | None:
        """Where the stream goes on: the median over the events that come next."""
        starts, counts, span_ns = [], [], 0
        for i in range(_MAX_WITNESSES):
            if i == len(ahead):
                if (later := next(source, None)) is None:
                    break
                ahead.append(later)
            if isinstance(events := ahead[i], Events):
                starts.append(end_ns(events[:_NEIGHBOURS]))
                counts.append(len(events))
                span_ns += max(0, end_ns(events) - starts[-1])
                if span_ns >= _IN_STEP_NS:
                    break
        if not starts:
            return None
        order = np.argsort(starts)
        weights = np.cumsum(np.take(counts, order))
        return starts[order[np.searchsorted(weights, weights[-1] / 2)]]

    now_ns = None
    while (item := ahead.popleft() if ahead else next(source, None)) is not None:
        if isinstance(item, Frame):
            yield item.t_ns if now_ns is None else now_ns, item
            continue
        t_ns = end_ns(item)
        if now_ns is not None and abs(t_ns - now_ns) <= _IN_STEP_NS:
            now_ns = max(now_ns, t_ns)
        else:
            now_ns = _after_step(now_ns, t_ns, len(item), next_ns())
        yield now_ns, item


def _after_step(now_ns: int | None, t_ns: int, count: int, next_ns: int | None) -> int:
    """The time after ``count`` events at ``t_ns``, in a stream that goes on at ``next_ns``."""
    if next_ns is None:
        return t_ns if now_ns is None or count >= _NEIGHBOURS else now_ns
    if now_ns is None:
        leads_on = -_IN_STEP_NS <= next_ns - t_ns <= MAX_GAP_NS
        return t_ns if leads_on or count >= _NEIGHBOURS else next_ns
    if t_ns > now_ns:
        return t_ns if next_ns >= t_ns - _IN_STEP_NS else now_ns
    return t_ns if next_ns < now_ns - _IN_STEP_NS else now_ns


def in_time_order(items: Iterable[Events | Frame]) -> Iterator[Events | Frame]:
    """Put each frame between the events before and after it. Events keep their order."""
    held: deque[tuple[int, Events]] = deque()
    frames: list[Frame] = []

    def release() -> Iterator[Events | Frame]:
        reached_ns, events = held.popleft()
        while frames and frames[0].t_ns <= reached_ns:
            cut = int(np.searchsorted(events.t_ns[:-1], frames[0].t_ns))
            if cut:
                yield events[:cut]
            yield frames.pop(0)
            events = events[cut:]
        yield events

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
