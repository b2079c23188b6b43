"""What the image encoder reads: a frame that is clear, or else the event surface beside it.

The event surface is a picture of the latest events, in which each event fades with its age.
"""

from __future__ import annotations

from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray

from hmnet_ros.common.jit import kernel
from hmnet_ros.events import MS, Events

Surface = NDArray[np.float32]
"""(rows, columns, channels), at half the sensor's size."""

DECAY_NS = np.array([20, 80, 50]) * MS
"""The time constants of its channels: two sums of polarities, and a count."""
CHANNELS = len(DECAY_NS)
MAX_SATURATED = 0.5
MIN_CONTRAST = 9.0
"""The root mean square difference in grey levels between pixels that are 8 apart."""
MIN_SHARPNESS = 0.36
"""That difference at 2 pixels, over the one at 8. It is 0.25 where all is blurred."""
FAINT_SPREAD = 8.0
"""The standard deviation of grey levels, after averaging blocks of 8x8 pixels."""
MID_GREY, MIN_GAMMA = 0.45, 0.55


def is_clear(grey: NDArray[np.uint8]) -> bool:
    """Not dark, blinded or blurred. Events beside such a frame would only confuse the encoder."""
    height, width = (side // 2 for side in grey.shape)
    if min(height, width) <= 4:
        return False
    half = cv2.resize(grey[: 2 * height, : 2 * width], (width, height), None, 0, 0, cv2.INTER_AREA)
    for a in (half, cv2.transpose(half)):
        fine, coarse = (cv2.norm(a[k:], a[:-k]) / np.sqrt(a[k:].size) for k in (1, 4))
        if coarse < MIN_CONTRAST or fine < MIN_SHARPNESS * coarse:
            return False
    return bool(np.count_nonzero(half > 250) <= MAX_SATURATED * half.size)


def is_faint(grey: NDArray[np.uint8]) -> bool:
    """Whether a frame is all but black or white, so that the events must do most of the work."""
    blocks = [max(1, side // 8) for side in grey.shape[::-1]]
    return bool(cv2.resize(grey, blocks, interpolation=cv2.INTER_AREA).std() < FAINT_SPREAD)


def brightened(grey: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """With its median raised towards mid-grey, as a street under a bright sky lies in shadow."""
    median = np.clip(np.median(grey[::8, ::8]) / 255, 0.01, MID_GREY)
    gamma = max(np.log(MID_GREY) / np.log(median), MIN_GAMMA)
    curve = (255 * np.linspace(0, 1, 256) ** gamma).round().astype(np.uint8)
    return np.asarray(cv2.LUT(grey, curve), np.uint8)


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
    kept = np.exp(-duration_ns / DECAY_NS)
    gains = weight * (1 - kept) * DECAY_NS / duration_ns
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
