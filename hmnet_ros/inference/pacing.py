"""Deciding which instants get a result."""

from __future__ import annotations

from hmnet_ros.events import SECOND


class Pacer:
    """Results fall on the instants that are offered, but keep the asked rate on average."""

    def __init__(self) -> None:
        self._last_ns: int | None = None
        self._credit_ns = 0.0

    def is_due(self, t_ns: int, rate: float | None, spacing_ns: int) -> bool:
        """``spacing_ns`` is how far apart the offered instants are."""
        period_ns = SECOND / rate if rate else 0
        if self._last_ns is not None:
            waited_ns = t_ns - self._last_ns + self._credit_ns
            if waited_ns < period_ns:
                return False
            self._credit_ns = min(waited_ns - period_ns, spacing_ns)
        self._last_ns = t_ns
        return True
