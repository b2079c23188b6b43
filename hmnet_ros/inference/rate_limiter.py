"""Deciding which instants get a result."""

from __future__ import annotations

import math

from hmnet_ros.events import SECOND


class RateLimiter:
    """Results fall on the instants that are offered, but keep the asked rate on average."""

    def __init__(self) -> None:
        self._last_ns: int | None = None
        self._credit_ns = 0.0
        self._beat: int | None = None

    def is_early(self, t_ns: int, rate: float | None) -> bool:
        """Whether the next result is known to come after this time."""
        if not rate or self._last_ns is None:
            return False
        return t_ns - self._last_ns + self._credit_ns < SECOND / rate

    def is_due(self, t_ns: int, rate: float | None, phase_ns: int | None = None) -> bool:
        """With a phase, an instant is due if it is the first at or after the phase plus a whole
        number of periods.
        """
        period_ns = SECOND / rate if rate else 0
        if period_ns and phase_ns is not None:
            before, self._beat = self._beat, math.floor((t_ns - phase_ns) / period_ns)
            return before not in (None, self._beat)
        if self._last_ns is not None:
            waited_ns = t_ns - self._last_ns + self._credit_ns
            if waited_ns < period_ns:
                return False
            self._credit_ns = min(waited_ns - period_ns, period_ns)
        self._last_ns = t_ns
        return True
