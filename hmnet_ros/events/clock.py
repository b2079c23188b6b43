"""The offset between a camera's clock and the host's."""

from __future__ import annotations

from collections import deque

from hmnet_ros.events.counters import Counters
from hmnet_ros.events.data import MS, SECOND
from hmnet_ros.events.jumps import is_jump

_MEMORY_NS = 2 * SECOND
_SLEW = 0.02
"""The offset changes by at most this share of the time that passes."""
_DELAYED_NS = 100 * MS
_JUMP_NS = 250 * MS
"""A sample this far from the offset is an outlier. Several in a row show that a clock jumped."""
_SAMPLES_THAT_CONFIRM = 3
_FLUSH_NS = SECOND
"""A driver that stalled has caught up within this much host time. A longer delay is a jump."""
_MIN_RISE_NS = 1000


class HostClock:
    """Estimates the offset from the times at which packets reached the host.

    Transport only ever adds delay, so the smallest recent offset is the best estimate. The offset
    in use slews towards it, and steps only when one of the two clocks has jumped.
    """

    def __init__(self, counters: Counters | None = None) -> None:
        self.offset_ns = 0
        """Add it to an event's time to get the host's."""
        self._counters = counters or Counters()
        self._minima: deque[tuple[int, int]] = deque()  # event time and offset, both rising
        self._samples: deque[int] = deque([0], maxlen=_SAMPLES_THAT_CONFIRM)
        self._event_ns = self._host_ns = 0
        self._outliers = self._outliers_since_ns = 0
        self._outliers_late = self._camera_jumped = False
        self._stamped: tuple[int, int] | None = None

    def observe(self, event_ns: int, host_ns: int) -> None:
        """Note that the event at ``event_ns`` reached the host at ``host_ns``."""
        sample = host_ns - event_ns
        event_step_ns, host_step_ns = event_ns - self._event_ns, host_ns - self._host_ns
        self._event_ns, self._host_ns = event_ns, host_ns
        self._camera_jumped |= is_jump(event_step_ns)
        excess_ns = sample - self.offset_ns
        if self._minima and excess_ns > _DELAYED_NS and not self._camera_jumped:
            self._counters.delayed_packets += 1
        if not self._minima:
            self._restart_at(sample)
        elif abs(excess_ns) > _JUMP_NS:
            if not self._confirms_jump(excess_ns > 0):
                return
            self._counters.clock_jumps += not self._camera_jumped  # that would count as a reset
            self._restart_at(sample)
        self._outliers, self._camera_jumped = 0, False
        self._follow(event_ns, sample, min(event_step_ns, host_step_ns))

    def stamp(self, event_ns: int) -> int:
        """A result's time on the host's clock. Stamps rise unless a clock has stepped back."""
        stamp_ns = event_ns + min(self.offset_ns, self._samples[-1])
        if self._stamped and event_ns > self._stamped[0]:
            stamp_ns = max(stamp_ns, self._stamped[1] + _MIN_RISE_NS)
        self._stamped = event_ns, stamp_ns
        return stamp_ns

    def _confirms_jump(self, late: bool) -> bool:
        """Early packets prove a jump. Late ones may only be delayed, so they must stay late."""
        if not self._outliers or late != self._outliers_late:
            self._outliers, self._outliers_since_ns, self._outliers_late = 0, self._host_ns, late
        self._outliers += 1
        lasting = self._host_ns - self._outliers_since_ns > _FLUSH_NS
        return self._outliers >= _SAMPLES_THAT_CONFIRM and (
            lasting or self._camera_jumped or not late
        )

    def _restart_at(self, sample: int) -> None:
        self._minima.clear()
        self._samples.clear()
        self.offset_ns, self._stamped = sample, None

    def _follow(self, event_ns: int, sample: int, elapsed_ns: int) -> None:
        minima = self._minima
        while minima and (minima[-1][1] >= sample or minima[-1][0] > event_ns):
            minima.pop()
        minima.append((event_ns, sample))
        while minima[0][0] < event_ns - _MEMORY_NS:
            minima.popleft()
        max_change_ns = int(_SLEW * min(max(elapsed_ns, 0), 50 * MS))
        self.offset_ns += min(max(minima[0][1] - self.offset_ns, -max_change_ns), max_change_ns)
        self._samples.append(sample)
        self.offset_ns = min(self.offset_ns, max(self._samples))  # or stamps would lead the host
