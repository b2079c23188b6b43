"""Holds frames until z3 is due for one."""

from __future__ import annotations

from collections import deque

from hmnet_ros.events import Frame
from hmnet_ros.events.counters import Counters
from hmnet_ros.events.windows import MAX_GAP_NS

_MAX_WAITING = 64


class FrameQueue:
    """Chooses frames by stamp, so that the order of arrival does not matter unless one is late."""

    def __init__(self, counters: Counters) -> None:
        self._counters = counters
        self._waiting: deque[Frame] = deque(maxlen=_MAX_WAITING)
        self._served_ns: int | None = None

    def add(self, frame: Frame) -> None:
        if self._served_ns is not None and 0 < self._served_ns - frame.t_ns <= MAX_GAP_NS:
            self._counters.late_frames += 1
        self._waiting.append(frame)

    def take(self, before_ns: int) -> Frame | None:
        """The newest unused frame from before this time, unless stale. Older ones are dropped."""
        self._served_ns = before_ns
        due = [frame for frame in self._waiting if 0 < before_ns - frame.t_ns <= MAX_GAP_NS]
        self._keep(
            [frame for frame in self._waiting if not 0 < before_ns - frame.t_ns <= MAX_GAP_NS]
        )
        self._counters.frames_used += bool(due)
        return max(reversed(due), key=lambda frame: frame.t_ns, default=None)

    def restart(self, start_ns: int) -> None:
        """Forget the frames from before a jump, but not those that came ahead of its events."""
        self._served_ns = None
        self._keep([frame for frame in self._waiting if abs(frame.t_ns - start_ns) <= MAX_GAP_NS])

    def _keep(self, frames: list[Frame]) -> None:
        self._waiting = deque(frames, _MAX_WAITING)
