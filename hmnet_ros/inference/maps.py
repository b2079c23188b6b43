"""From a dense head's raw map to labels or metres, in the sensor's own pixels."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np
import torch
import torch.nn.functional as F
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
        cell = spec.architecture.head_stride * scale
        # The grid overhangs the sensor. The published models squeeze it to fit; ours cut it.
        self._size = (grid[1] * cell, grid[0] * cell) if spec.architecture.subcells > 1 else sensor

    def __call__(self, t_ns: int, raw: Tensor) -> Segmentation | Depth:
        """``raw`` is (outputs, rows, columns)."""
        best = (self._on_cpu(raw) if raw.is_cpu else self._on_device(raw)).cpu().numpy()
        if self._spec.task == "depth":
            return Depth(t_ns, to_metres(best, self._spec.depth_range_m))
        return Segmentation(t_ns, best)

    def _on_device(self, raw: Tensor) -> Tensor:
        """Each pixel's depth logit, or its label."""
        width, height = self._sensor
        planes = F.interpolate(raw[None], self._size[::-1], mode="bilinear")[0, :, :height, :width]
        return planes[0] if self._spec.task == "depth" else planes.argmax(0).byte()

    def _on_cpu(self, raw: Tensor) -> Tensor:
        """The same a plane at a time, which is several times faster on a CPU."""
        width, height = self._sensor
        planes = (
            cv2.resize(plane, self._size)[:height, :width] for plane in raw.contiguous().numpy()
        )
        best = np.ascontiguousarray(next(planes))
        if self._spec.task == "depth":
            return torch.from_numpy(best)
        labels = np.zeros((height, width), np.uint8)
        for label, plane in enumerate(planes, 1):
            np.maximum(labels, (plane > best).view(np.uint8) * np.uint8(label), out=labels)
            np.maximum(best, plane, out=best)
        return torch.from_numpy(labels)
