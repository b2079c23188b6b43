"""The event surface: a picture of the latest events, which the image encoder reads."""

from __future__ import annotations

from functools import cache

import numpy as np
from numpy.typing import NDArray

from hmnet_ros.common.jit import kernel
from hmnet_ros.events import MS, Events

Surface = NDArray[np.float32]
"""(rows, columns, channels), at half the sensor's size."""

_DECAY_NS = np.array([20, 80, 50]) * MS
"""The time constants of its channels: two sums of polarities, and a count."""
CHANNELS = len(_DECAY_NS)


def blank_surface(width: int, height: int) -> Surface:
    return np.zeros((-(-height // 2), -(-width // 2), CHANNELS), np.float32)


def advance_surface(
    surface: Surface, events: Events, duration_ns: int, weight: float = 1
) -> Surface:
    """A new surface, for the end of a window that holds these events, each of this weight."""
    x, y = (column.astype(np.uint16, copy=False) for column in (events.x, events.y))
    p = events.p.astype(np.uint8, copy=False)
    return _advance(surface, x, y, p, *_factors(duration_ns, surface.shape[1], weight))


@cache
def _factors(duration_ns: int, columns: int, weight: float) -> tuple[Surface, Surface]:
    """What remains of a row of the surface, and of an event from anywhere in the window."""
    kept = np.exp(-duration_ns / _DECAY_NS)
    gains = weight * (1 - kept) * _DECAY_NS / duration_ns
    return np.tile(kept, columns).astype(np.float32), gains.astype(np.float32)


@kernel
def _advance(
    before: Surface,
    x: NDArray[np.uint16],
    y: NDArray[np.uint16],
    p: NDArray[np.uint8],
    kept: Surface,
    gains: Surface,
) -> Surface:
    after = np.empty_like(before)
    for row in range(len(before)):
        old, new = before[row].ravel(), after[row].ravel()
        for i in range(len(old)):  # what has all but gone goes, as denormal numbers are slow
            new[i] = old[i] * kept[i] if abs(old[i]) > np.float32(1e-4) else np.float32(0)
    for i in range(len(x)):
        row, column, sign = y[i] >> 1, x[i] >> 1, np.float32(2 * np.int32(p[i]) - 1)
        after[row, column, 0] += sign * gains[0]
        after[row, column, 1] += sign * gains[1]
        after[row, column, 2] += gains[2]
    return after
