"""The rules that tell a gap, a stray event and a jump in time apart.

* A *gap* is a silence of up to ``MAX_GAP_NS``. The stream goes on after it.
* A *jump* is a longer silence or a step back in time, as when a bag loops or a driver restarts.
  It counts only once the input after it confirms it.
* A *stray* is an event with a wrong time, which the events after it do not confirm.

Windows, clocks, frame matching and playback all judge time by the functions here.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator

import numpy as np

from hmnet_ros.events.data import MS, Events, Frame

LATE_NS = 10 * MS
"""An event up to this much before the open window still joins it."""
MAX_GAP_NS = 500 * MS
"""A longer silence is a jump."""

MAX_DISORDER_NS = 50 * MS
"""Whole packets may be this far out of order without any clock having changed."""
_NEIGHBOURS = 9
"""This many events in a row outvote a stray among them."""
_MAX_LOOK_AHEAD_ITEMS = 64


def is_near(t_ns: int, other_ns: int | None) -> bool:
    """Whether two times are at most a gap apart, in either order. Nothing is near to None."""
    return other_ns is not None and abs(t_ns - other_ns) <= MAX_GAP_NS


def follows(t_ns: int, before_ns: int) -> bool:
    """Whether ``t_ns`` is later than ``before_ns``, by at most a gap."""
    return 0 < t_ns - before_ns <= MAX_GAP_NS


def is_jump(step_ns: int, late_ns: int = LATE_NS) -> bool:
    """Whether a step in time goes forward by more than a gap, or back by more than ``late_ns``."""
    return not -late_ns <= step_ns <= MAX_GAP_NS


def steps_back(t_ns: int, before_ns: int) -> bool:
    """Whether ``t_ns`` is earlier than ``before_ns`` by more than packets can be out of order."""
    return t_ns < before_ns - MAX_DISORDER_NS


def playback_wait_ns(step_ns: int) -> int:
    """How long a player waits for a step in time. A jump, which may be years, takes only a gap."""
    return min(max(step_ns, 0), MAX_GAP_NS)


def end_ns(events: Events) -> int:
    """The last event's time or, if that event is a stray, the median time of its neighbours."""
    times = events.t_ns[-_NEIGHBOURS:].tolist()
    median = sorted(times)[len(times) // 2]
    return times[-1] if is_near(times[-1], median) else median


def start_ns(events: Events) -> int:
    """The first event's time or, if that event is a stray, the median time of its neighbours."""
    return end_ns(events[:_NEIGHBOURS][::-1])


def with_stream_time(items: Iterable[Events | Frame]) -> Iterator[tuple[int, Events | Frame]]:
    """Yield each item of a recording together with the time that the stream has reached.

    Strays are yielded too, but they do not move that time: a large step counts only if the events
    after it agree, so this reads ahead. The time falls only where the camera's clock restarts.
    Before the first event, it is each frame's own time.
    """
    source = (item for item in items if isinstance(item, Frame) or len(item))
    ahead: deque[Events | Frame] = deque()

    def next_ns() -> int | None:
        """The time at which the stream goes on: the weighted median start of the next packets."""
        starts, counts, span_ns = [], [], 0
        for i in range(_MAX_LOOK_AHEAD_ITEMS):
            if i == len(ahead):
                if (later := next(source, None)) is None:
                    break
                ahead.append(later)
            if isinstance(events := ahead[i], Events):
                starts.append(end_ns(events[:_NEIGHBOURS]))
                counts.append(len(events))
                span_ns += max(0, end_ns(events) - starts[-1])
                if span_ns >= MAX_DISORDER_NS:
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
        if now_ns is not None and abs(t_ns - now_ns) <= MAX_DISORDER_NS:
            now_ns = max(now_ns, t_ns)
        else:
            now_ns = _after_step(now_ns, t_ns, len(item), next_ns())
        yield now_ns, item


def _after_step(now_ns: int | None, t_ns: int, count: int, next_ns: int | None) -> int:
    """The time after ``count`` events at ``t_ns``, in a stream that goes on at ``next_ns``."""
    if next_ns is None:
        return t_ns if now_ns is None or count >= _NEIGHBOURS else now_ns
    if now_ns is None:
        leads_on = not is_jump(next_ns - t_ns, MAX_DISORDER_NS)
        return t_ns if leads_on or count >= _NEIGHBOURS else next_ns
    if t_ns > now_ns:
        return now_ns if steps_back(next_ns, t_ns) else t_ns
    return t_ns if steps_back(next_ns, now_ns) else now_ns
