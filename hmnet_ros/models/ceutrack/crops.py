"""The square around a box: what the network sees of it, and the box that its maps mean."""

from __future__ import annotations

import math
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from hmnet_ros.events import Events
from hmnet_ros.models.ceutrack.architecture import SEARCH, SEATS, TEMPLATE, TrackerArchitecture
from hmnet_ros.models.ceutrack.voxels import (
    RELEASED_CELL,
    RELEASED_TIMES,
    SLOTS,
    Voxels,
    released_voxels,
    voxelise,
)

Box = NDArray[np.float64]
"""x1, y1, x2, y2."""

_IMAGENET = np.array([(0.485, 0.456, 0.406), (0.229, 0.224, 0.225)], np.float32)
_MIN_SIDE = 10
_TIMES = 2


class Crop:
    """The square of ``factor`` (``TEMPLATE`` or ``SEARCH``) around a box."""

    def __init__(
        self, arch: TrackerArchitecture, box: Box, factor: int, sensor: tuple[int, int]
    ) -> None:
        self._arch, self._sensor, self._tokens = arch, sensor, arch.tokens(factor)
        self.centre = (box[:2] + box[2:]) / 2
        self.side = max(1, math.ceil(factor * math.sqrt((box[2] - box[0]) * (box[3] - box[1]))))
        self._origin = x, y = [round(middle - self.side / 2) for middle in self.centre.tolist()]
        width, height = (side - arch.released for side in sensor)  # the release skips the last
        left, top = min(max(x, 0), width), min(max(y, 0), height)
        right, bottom = min(x + self.side, width), min(y + self.side, height)
        self.rectangle = left, max(left, right), top, max(top, bottom)
        """Left, right, top and bottom of the part on the sensor."""

    def patch(self, pixels: NDArray[np.uint8]) -> NDArray[np.uint8]:
        """(side, side, colours) of a frame of the sensor's size."""
        (left, right, top, bottom), (x, y), arch = self.rectangle, self._origin, self._arch
        part: NDArray[Any] = pixels[top:bottom, left:right]
        square = np.zeros((self.side, self.side, arch.colours), np.uint8)
        if part.size:
            if part.ndim == 3 and arch.colours == 1:
                part = cv2.cvtColor(part, cv2.COLOR_RGB2GRAY)
            square[:] = 0 if arch.released else part.mean()
            square[top - y : bottom - y, left - x : right - x] = np.atleast_3d(part)
        side = self._tokens * arch.patch
        method = cv2.INTER_LINEAR if arch.released or self.side < 2 * side else cv2.INTER_AREA
        return np.atleast_3d(cv2.resize(square, (side, side), interpolation=method))

    def normalised(self, patch: NDArray[np.uint8]) -> NDArray[np.float32]:
        """Channels first. Our own models see each patch at the same contrast, however dark."""
        values = patch.astype(np.float32) / np.float32(255)
        mean, spread = _IMAGENET if self._arch.released else (values.mean(), values.std() + 0.01)
        return np.ascontiguousarray(((values - mean) / spread).transpose(2, 0, 1), np.float32)

    def voxels(self, events: Events) -> Voxels:
        """(19, seats, seats): x, y and time as shares of the crop, and the polarities."""
        seats = self._tokens * SEATS
        table = (self._listed if self._arch.released else self._seated)(events, seats)
        return np.ascontiguousarray(table.T, np.float32).reshape(-1, seats, seats)

    def _seated(self, events: Events, seats: int) -> Voxels:
        """Each voxel goes into the grid cell at its position. Of two there, the denser stays."""

        def cells(side: int, origin: int) -> NDArray[np.int64]:
            cell = (2 * (np.arange(side) - origin) + 1) * seats // (2 * self.side)
            return np.where((cell >= 0) & (cell < seats), cell, -1)

        columns, rows = map(cells, self._sensor, self._origin)
        voxels = voxelise(events, columns, rows, _TIMES, seats**2)
        voxels = voxels[np.argsort(np.count_nonzero(voxels[:, 3:], axis=1), kind="stable")]
        seat = (voxels[:, 2] * seats + voxels[:, 1]).astype(int)
        voxels[:, :3] = (voxels[:, [1, 2, 0]] + 0.5) / (seats, seats, _TIMES)
        table = np.zeros((seats**2, 3 + SLOTS), np.float32)
        table[seat] = voxels
        return table

    def _listed(self, events: Events, seats: int) -> NDArray[np.float64]:
        """As the release has them: in list order, or with each column sorted alone if too many."""
        voxels = released_voxels(events, self._sensor).astype(float)
        left, right, top, bottom = np.array(self.rectangle) / RELEASED_CELL
        with np.errstate(divide="ignore", invalid="ignore"):
            u = (voxels[:, 1] + 0.5 - left) / (right - left)
            v = (voxels[:, 2] + 0.5 - top) / (bottom - top)
        voxels[:, :3] = np.column_stack([u, v, (voxels[:, 0] + 0.5) / (RELEASED_TIMES - 1)])
        voxels = voxels[(u >= 0) & (u <= 1) & (v >= 0) & (v <= 1)]
        if len(voxels) >= seats**2:
            return np.sort(voxels, axis=0)[::-1][: seats**2]
        return np.pad(voxels, ((0, seats**2 - len(voxels)), (0, 0)))

    def locate(self, maps: NDArray[np.float32]) -> tuple[Box, float]:
        """The box at the best cell, with a bias to the middle, and that cell's score."""
        grid = self._tokens
        hann = np.hanning(grid + 2)[1:-1]
        row, column = divmod(int((maps[0] * np.outer(hann, hann)).argmax()), grid)
        cell = maps[:, row, column].astype(float)
        centre = self.centre + self.side * (np.add((column, row), cell[3:]) / grid - 0.5)
        half = self.side * cell[1:3] / 2
        return np.concatenate([centre - half, centre + half]), float(cell[0])


def clip_box(box: Box, sensor: tuple[int, ...]) -> Box:
    """On the sensor, and at least 10 pixels a side."""
    start = np.clip(box[:2], 0, np.maximum(np.subtract(sensor, _MIN_SIDE), 0))
    return np.concatenate([start, np.minimum(np.maximum(box[2:], start + _MIN_SIDE), sensor)])


def noise_crops(arch: TrackerArchitecture) -> dict[str, NDArray[np.float32]]:
    """Seeded noise as the patch and the voxels of each crop, to compare runtimes."""
    rng, arrays = np.random.default_rng(0), {}
    for name, factor in (("template", TEMPLATE), ("search", SEARCH)):
        side, seats = arch.tokens(factor) * arch.patch, arch.tokens(factor) * SEATS
        arrays[f"{name}_patch"] = rng.standard_normal((1, arch.colours, side, side), np.float32)
        arrays[f"{name}_voxels"] = rng.random((1, 3 + SLOTS, seats, seats), np.float32)
    return arrays
