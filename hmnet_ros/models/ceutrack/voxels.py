"""From a frame's events to voxels: rows of time cell, x cell, y cell and 16 polarities."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hmnet_ros.common.jit import exact_kernel
from hmnet_ros.events import Events

SLOTS = 16
RELEASED_CELL, RELEASED_TIMES = 10, 20
_MAX_OPENED, _MAX_KEPT = 16_000, 5_000
_GOLDEN = 2654435761

Voxels = NDArray[np.float32]


@exact_kernel
def _strides(count: int) -> tuple[int, int]:
    """The indices above 0 with the least and the greatest key, ``index * _GOLDEN mod 2**32``."""
    least = greatest = 1
    for j in range(2, count):
        key = j * _GOLDEN % 2**32
        least = j if key < least * _GOLDEN % 2**32 else least
        greatest = j if key > greatest * _GOLDEN % 2**32 else greatest
    return least, greatest


@exact_kernel
def _fill(
    t_ns: NDArray[Any],
    x: NDArray[Any],
    y: NDArray[Any],
    p: NDArray[Any],
    columns: NDArray[Any],
    rows: NDArray[Any],
    times: int,
) -> tuple[Voxels, NDArray[np.uint8]]:
    count, span = len(t_ns), np.float32((t_ns[-1] - t_ns[0]) / 1000)
    places = np.full((rows.max() + 1, columns.max() + 1, times), -1, np.int16)
    voxels = np.zeros((min(count, places.size, _MAX_OPENED), 3 + SLOTS), np.float32)
    filled, opened = np.zeros(len(voxels), np.uint8), 0
    up, down = _strides(count)
    j = 0
    for _ in range(count if span > 0 else 0):
        if x[j] < len(columns) and y[j] < len(rows) and columns[x[j]] >= 0 and rows[y[j]] >= 0:
            tau = np.float32((t_ns[j] - t_ns[0]) / 1000) / span * np.float32(1000)
            cell = rows[y[j]], columns[x[j]], int(np.floor(tau / np.float32(1000 / times)))
            if 0 <= cell[2] < times:
                if places[cell] < 0 and opened < len(voxels):
                    voxels[opened, 0], voxels[opened, 1], voxels[opened, 2] = cell[::-1]
                    places[cell], opened = opened, opened + 1
                voxel = places[cell]
                if voxel >= 0 and filled[voxel] < SLOTS:
                    voxels[voxel, 3 + filled[voxel]] = 1 if p[j] else -1
                    filled[voxel] += 1
        # By the three-distance theorem, this is the index with the next key. It saves a sort.
        j += up if j + up < count else -down if j >= down else up - down
    return voxels[:opened], filled[:opened]


def voxelise(
    events: Events, columns: NDArray[np.int64], rows: NDArray[np.int64], times: int, most: int
) -> Voxels:
    """Up to ``most`` voxels, in a fixed scrambled order; or the densest first, if there are more.

    ``columns`` and ``rows`` give the cell of each pixel, or -1. The ``times`` cells span the first
    event to the last, whose stamp lies outside them.
    """
    if not len(events):
        return np.zeros((0, 3 + SLOTS), np.float32)
    t_ns, x, y, p = map(np.ascontiguousarray, (events.t_ns, events.x, events.y, events.p))
    voxels, filled = _fill(t_ns, x, y, p, columns, rows, times)
    if len(voxels) < most:
        return voxels
    return voxels.take(np.argsort(SLOTS - filled, kind="stable")[:most], 0)


def released_voxels(events: Events, sensor: tuple[int, int]) -> Voxels:
    """Over the whole sensor, as the authors' converter lists them, but from these very events."""
    if not len(events):
        return np.zeros((100, 3 + SLOTS), np.float32)  # which count as voxels in the corner
    columns, rows = (np.arange(side) // RELEASED_CELL for side in sensor)
    return voxelise(events, columns, rows, RELEASED_TIMES, _MAX_KEPT)
