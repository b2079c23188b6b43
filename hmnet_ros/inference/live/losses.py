"""How much of a live stream the model has lately gone without."""

from __future__ import annotations

from collections import deque
from typing import NamedTuple

TRUSTED_MISSING_SHARE = 0.6
"""Past this share of missing events, results are withheld. docs/measurements.md shows why."""
_MEMORY_S = 1.0
_HEALED_S = 0.25
"""After so long without a loss, the memories have had over twice their warm-up."""


class Totals(NamedTuple):
    time_s: float
    read_packets: int
    missed_packets: int
    """Lost on the way, damaged, or dropped unread."""
    events: int
    """In the packets that were read."""
    dropped_events: int


class LossMeter:
    """Starts with a stream. A packet that was missed is taken to be as large as the others."""

    def __init__(self) -> None:
        self.missing_share = 0.0
        """Of the events of the last second."""
        self._history: deque[Totals] = deque()
        self._lost_s: float | None = None
        self._was_whole = False

    def add(self, now: Totals) -> None:
        history = self._history
        last = history[-1] if history else now
        lost = now.missed_packets > last.missed_packets or now.dropped_events > last.dropped_events
        if lost or self._lost_s is None:
            self._lost_s = now.time_s
        elif now.time_s > self._lost_s + _HEALED_S:
            self.forget()
        history.append(now)
        while len(history) > 2 and history[1].time_s < now.time_s - _MEMORY_S:
            history.popleft()
        seconds, read, missed, events, dropped = (
            b - a for a, b in zip(history[0], now, strict=True)
        )
        kept = (1 - missed / max(read + missed, 1)) * (1 - min(1.0, dropped / max(events, 1)))
        self.missing_share = (1 - kept) * (min(1.0, seconds / _MEMORY_S) if self._was_whole else 1)

    def forget(self) -> None:
        """Forget past losses, so that the stream counts as whole until the next."""
        self._history.clear()
        self._was_whole = True
