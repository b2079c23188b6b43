"""From a dense head's raw map to labels or metres, in the sensor's own pixels."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hmnet_ros.models.hmnet import ModelSpec
from hmnet_ros.models.hmnet.dense import to_metres


@dataclass(frozen=True, eq=False)
class Segmentation:
    t_ns: int
    labels: NDArray[np.uint8]
    """(height, width): indices into the model's classes."""


@dataclass(frozen=True, eq=False)
class Depth:
    t_ns: int
    depth_m: NDArray[np.float32]
    """(height, width), along the optical axis."""


class MapDecoder:
    """Resizes the raw map first, as in training, and only then takes the largest or the sigmoid."""

    def __init__(
        self, spec: ModelSpec, grid: tuple[int, int], sensor: tuple[int, int], scale: int
    ) -> None:
        self._spec, self._sensor = spec, sensor
        cell = spec.architecture.stride * scale
        # The grid overhangs the sensor. The published models squeeze it to fit; ours cut it.
        self._size = (grid[1] * cell, grid[0] * cell) if spec.architecture.subcells > 1 else sensor

    def __call__(self, t_ns: int, raw: Tensor) -> Segmentation | Depth:
        """``raw`` is (outputs, rows, columns), on the CPU."""
        width, height = self._sensor
        planes = (
            cv2.resize(plane, self._size)[:height, :width] for plane in raw.contiguous().numpy()
        )
        best = np.ascontiguousarray(next(planes))
        if self._spec.task == "depth":
            return Depth(
                t_ns, to_metres(torch.from_numpy(best).sigmoid(), self._spec.depth_range_m).numpy()
            )
        labels = np.zeros((height, width), np.uint8)
        for label, plane in enumerate(planes, 1):  # several times faster than argmax across planes
            np.maximum(labels, (plane > best).view(np.uint8) * np.uint8(label), out=labels)
            np.maximum(best, plane, out=best)
        return Segmentation(t_ns, labels)
