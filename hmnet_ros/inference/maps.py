"""From a dense head's raw map to labels or metres, in the sensor's own pixels."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import ClassVar

import cv2
import numpy as np
from numpy.typing import NDArray

from hmnet_ros.common.jit import kernel
from hmnet_ros.inference.backends.network import Floats
from hmnet_ros.models.hmnet import ModelSpec

_Neighbours = tuple[NDArray[np.uint32], NDArray[np.uint32], Floats]
"""For each pixel along a side: the cell before it, the cell after it, and the latter's weight."""


@dataclass(frozen=True, eq=False)
class Segmentation:
    task: ClassVar[str] = "segmentation"
    t_ns: int
    labels: NDArray[np.uint8]
    """(height, width): indices into the model's classes."""


@dataclass(frozen=True, eq=False)
class Depth:
    task: ClassVar[str] = "depth"
    t_ns: int
    depth_m: NDArray[np.float32] | None
    """(height, width), along the optical axis. None while the model lacks the focal length."""
    relative: NDArray[np.float32] = None  # type: ignore[assignment]
    """Log depth, from 0 at the nearest that the model can tell to 1 at the farthest. If it is not
    given, it is worked out from the metres."""

    def __post_init__(self) -> None:
        if self.relative is None:
            near_m, far_m = ModelSpec.depth_range_m
            share = np.log(np.clip(self.depth_m, near_m, far_m) / near_m) / math.log(far_m / near_m)
            object.__setattr__(self, "relative", share.astype(np.float32))


@cache
def _neighbours(cells: int, stretched: int, pixels: int) -> _Neighbours:
    places = ((np.arange(pixels) + 0.5) * cells / stretched - 0.5).clip(0, cells - 1)
    before = places.astype(np.uint32)
    return before, np.minimum(before + 1, cells - 1), (places - before).astype(np.float32)


@kernel
def _largest(logits: Floats, down: _Neighbours, across: _Neighbours) -> NDArray[np.uint8]:
    """The class with the largest interpolated logit. Where four cells agree, it is theirs."""
    classes, rows, columns = logits.shape
    winners, best = np.zeros((rows, columns), np.uint8), logits[0].copy()
    for label in range(1, classes):
        for row in range(rows):
            for column in range(columns):
                wins = logits[label, row, column] > best[row, column]
                winners[row, column] = label if wins else winners[row, column]
                best[row, column] = logits[label, row, column] if wins else best[row, column]
    labels, values = np.empty((len(down[0]), len(across[0])), np.uint8), np.empty(classes)
    for y in range(len(labels)):
        top, bottom, lower = down[0][y], down[1][y], down[2][y]
        for x in range(labels.shape[1]):
            left, right, later = across[0][x], across[1][x], across[2][x]
            winner = winners[top, left]
            if winner == winners[top, right] == winners[bottom, left] == winners[bottom, right]:
                labels[y, x] = winner
                continue
            for label in range(classes):
                a, b = logits[label, top, left], logits[label, bottom, left]
                a += (logits[label, top, right] - a) * later
                b += (logits[label, bottom, right] - b) * later
                values[label] = a + (b - a) * lower
            labels[y, x] = values.argmax()
    return labels


class MapDecoder:
    """Resizes the raw map first, as in training, and only then takes the largest or the sigmoid."""

    def __init__(
        self, spec: ModelSpec, grid: tuple[int, int], sensor: tuple[int, int], scale: int
    ) -> None:
        self._spec, self._sensor, self._scale = spec, sensor, scale
        cell = spec.architecture.head_stride * scale
        # The grid overhangs the sensor. The published models squeeze it to fit; ours cut it.
        self._size = (grid[1] * cell, grid[0] * cell) if spec.architecture.subcells > 1 else sensor

    def __call__(
        self, t_ns: int, raw: Floats, focal_px: float | None = None
    ) -> Segmentation | Depth:
        """``raw`` is (outputs, rows, columns), and ``focal_px`` is in the sensor's pixels."""
        return self._READERS[self._spec.task](self, t_ns, raw, focal_px)

    def _labels(self, t_ns: int, raw: Floats, _: float | None) -> Segmentation:
        across, down = map(_neighbours, raw.shape[:0:-1], self._size, self._sensor)
        return Segmentation(t_ns, _largest(np.ascontiguousarray(raw), down, across))

    def _depth(self, t_ns: int, raw: Floats, focal_px: float | None) -> Depth:
        (width, height), spec = self._sensor, self._spec
        halved = cv2.resize(raw[0] / 2, self._size)[:height, :width]
        relative = (np.tanh(halved) + 1) / 2
        near_m, far_m = spec.depth_range_m
        if spec.lens and focal_px is None:
            return Depth(t_ns, None, relative)
        gain = focal_px / self._scale / spec.focal_px if spec.lens and focal_px else 1
        depth_m = np.float32(gain * far_m) * np.exp(math.log(far_m / near_m) * (relative - 1))
        return Depth(t_ns, depth_m, relative)

    _READERS: ClassVar[dict[str, Callable[..., Segmentation | Depth]]] = {
        Segmentation.task: _labels,
        Depth.task: _depth,
    }
