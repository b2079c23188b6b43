"""Removes the events of hot pixels, and isolated events (background activity)."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hmnet_ros.common.jit import kernel
from hmnet_ros.errors import SettingError
from hmnet_ros.events.data import MS, SECOND, Events, check_sensor

Times = NDArray[np.int64]
Coordinates = NDArray[np.uint16]

_BURST_NS = 250 * MS
"""A pixel may fire this long a span's worth of events at once, so a passing edge is not muted."""
_NEVER = -(1 << 62)


@kernel
def _kept_indices(
    t_ns: Times,
    x: Coordinates,
    y: Coordinates,
    spent: Times,
    supported: Times,
    cost_ns: int,
    support_ns: int,
) -> NDArray[np.int64]:
    """The indices of the events to keep.

    Each pixel is rate-limited by a leaky bucket: an event costs ``cost_ns``, and ``spent`` holds
    the time at which the bucket is empty again. ``supported`` holds the time at which one of the
    pixel's neighbours last fired, and has a border of one pixel.
    """
    kept, count = np.empty(len(t_ns), np.int64), 0
    for i, t in enumerate(t_ns):
        row, column = np.int64(y[i]), np.int64(x[i])
        if row >= spent.shape[0] or column >= spent.shape[1]:
            continue
        ahead_ns = max(spent[row, column], t) - t
        spent[row, column] = t + min(ahead_ns, 2 * _BURST_NS) + cost_ns
        if ahead_ns > _BURST_NS:
            continue
        last_ns = supported[row + 1, column + 1]
        for down in range(3):
            for across in range(3):
                supported[row + down, column + across] = t
        supported[row + 1, column + 1] = last_ns
        if not support_ns or last_ns >= t - support_ns:
            kept[count], count = i, count + 1
    return kept[:count]


@dataclass
class NoiseFilter:
    """Judges each event by those before it, so it does not matter how a stream is split."""

    width: int
    height: int
    hot_pixel_rate: int = 0
    """A pixel is muted while it keeps up more events a second than this. 0 mutes none."""
    support_ms: float = 0.0
    """An event needs one from a neighbouring pixel within this time before it. 0 needs none."""

    def __post_init__(self) -> None:
        check_sensor(self.width, self.height)
        if not (self.hot_pixel_rate >= 0 and 0 <= self.support_ms <= 1000):
            raise SettingError(
                f"hot_pixel_rate must be 0 or more and support_ms from 0 to 1000, not as in {self}"
            )
        self.reset()
        self(Events.allocate())  # compiled now, and not in the middle of a stream

    def reset(self) -> None:
        self._spent = np.full((self.height, self.width), _NEVER)
        self._supported = np.full((self.height + 2, self.width + 2), _NEVER)

    def __call__(self, events: Events) -> Events:
        cost_ns = int(SECOND // self.hot_pixel_rate) if self.hot_pixel_rate else 0
        state = self._spent, self._supported
        support_ns = round(self.support_ms * MS)
        return events[_kept_indices(events.t_ns, events.x, events.y, *state, cost_ns, support_ns)]
