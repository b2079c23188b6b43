"""The event surface: a picture of the latest events, which the image encoder reads."""

from __future__ import annotations

from functools import cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from hmnet_ros.events import MS, Events
from hmnet_ros.jit import kernel

Surface = NDArray[np.float32]
"""(rows, columns, channels), at half the sensor's size."""

_DECAY_NS = np.array([20, 80, 50]) * MS
"""The time constants of its channels: two sums of polarities, and a count."""
CHANNELS = len(_DECAY_NS)
_MAX_SATURATED = 0.5
_MIN_CONTRAST = 9.0
"""The root mean square difference in grey levels between pixels that are 8 apart."""
_MIN_SHARPNESS = 0.36
"""That difference at 2 pixels, over the one at 8. It is 0.25 where all is blurred."""


def blank_surface(width: int, height: int) -> Surface:
    return np.zeros((-(-height // 2), -(-width // 2), CHANNELS), np.float32)


def advance_surface(
    surface: Surface, events: Events, duration_ns: int, weight: float = 1
) -> Surface:
    """A new surface, for the end of a window that holds these events, each of this weight."""
    x, y = (column.astype(np.uint16, copy=False) for column in (events.x, events.y))
    p = events.p.astype(np.uint8, copy=False)
    return _advance(surface, x, y, p, *_factors(duration_ns, surface.shape[1], weight))


def beside_frame(surface: Surface, grey: NDArray[Any]) -> Surface:
    """What the encoder gets with a frame of grey levels: a blank, unless the frame is poor.

    Events add nothing to a clear frame, and cost it a third of its pedestrians.
    """
    height, width = (side // 2 for side in grey.shape[:2])
    half = cv2.resize(grey[: 2 * height, : 2 * width], (width, height), None, 0, 0, cv2.INTER_AREA)
    if min(height, width) <= 4 or np.count_nonzero(half > 250) > _MAX_SATURATED * half.size:
        return surface
    for a in (half, cv2.transpose(half)):
        fine, coarse = (cv2.norm(a[k:], a[:-k]) / np.sqrt(a[k:].size) for k in (1, 4))
        if coarse < _MIN_CONTRAST or fine < _MIN_SHARPNESS * coarse:
            return surface
    return np.zeros_like(surface)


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
