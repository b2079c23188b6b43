"""The offset between a camera's clock and the host's."""

from __future__ import annotations

from collections import deque

from hmnet_ros.events.data import MS, SECOND

_MEMORY_NS = 2 * SECOND
_SLEW = 0.02
_JUMP_NS = 250 * MS
_SAMPLES_THAT_CONFIRM = 3


class HostClock:
    """Follows the offset from the times at which events reached the host.

    Transport only ever adds delay, so the least offset seen lately is the best estimate. The one in
    use slews towards it, which keeps stamps rising, and leaps only when one of the clocks has.
    """

    def __init__(self) -> None:
        self.offset_ns = 0
        """Add it to an event's time to get the host's."""
        self._minima: deque[tuple[int, int]] = deque()  # event time and offset, both rising
        self._latest_ns = 0
        self._outliers = 0

    def observe(self, event_ns: int, host_ns: int) -> None:
        sample, minima = host_ns - event_ns, self._minima
        if not minima or abs(sample - self.offset_ns) > _JUMP_NS:
            self._outliers += 1
            if minima and self._outliers < _SAMPLES_THAT_CONFIRM:
                return
            minima.clear()
            self.offset_ns = sample
        self._outliers = 0
        while minima and (minima[-1][1] >= sample or minima[-1][0] > event_ns):
            minima.pop()
        minima.append((event_ns, sample))
        while minima[0][0] < event_ns - _MEMORY_NS:
            minima.popleft()
        most = int(_SLEW * min(max(event_ns - self._latest_ns, 0), 50 * MS))
        self.offset_ns += min(max(minima[0][1] - self.offset_ns, -most), most)
        self._latest_ns = event_ns
