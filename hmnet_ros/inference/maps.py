"""From a dense head's raw map to labels or metres, in the sensor's own pixels."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import cv2
import numpy as np
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from hmnet_ros.models.hmnet import ModelSpec

Planes = Tensor | Iterator[NDArray[Any]]
"""A map at the sensor's size: whole on a GPU, and plane by plane on a CPU, where that is faster."""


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


def _labels(t_ns: int, planes: Planes, *_: object) -> Segmentation:
    if isinstance(planes, Tensor):
        return Segmentation(t_ns, planes.argmax(0).byte().cpu().numpy())
    best = np.ascontiguousarray(next(planes))
    labels = np.zeros(best.shape, np.uint8)
    for label, plane in enumerate(planes, 1):
        np.maximum(labels, (plane > best).view(np.uint8) * np.uint8(label), out=labels)
        np.maximum(best, plane, out=best)
    return Segmentation(t_ns, labels)


def _depth(t_ns: int, planes: Planes, spec: ModelSpec, focal_px: float | None) -> Depth:
    """``focal_px`` is in the model's pixels."""
    logits = planes[0].cpu().numpy() if isinstance(planes, Tensor) else next(planes)
    relative = (np.tanh(logits / 2) + 1) / 2
    near_m, far_m = spec.depth_range_m
    gain = 1.0
    if spec.lens:
        if focal_px is None:
            return Depth(t_ns, None, relative)
        gain = focal_px / (spec.lens * spec.sensor[0])
    return Depth(t_ns, gain * far_m * np.exp(math.log(far_m / near_m) * (relative - 1)), relative)


_READERS: dict[str, Callable[[int, Planes, ModelSpec, float | None], Segmentation | Depth]] = {
    "segmentation": _labels,
    "depth": _depth,
}


class MapDecoder:
    """Resizes the raw map first, as in training, and only then takes the largest or the sigmoid."""

    def __init__(
        self, spec: ModelSpec, grid: tuple[int, int], sensor: tuple[int, int], scale: int
    ) -> None:
        self._spec, self._sensor, self._read = spec, sensor, _READERS[spec.task]
        self._scale = scale
        cell = spec.architecture.head_stride * scale
        # The grid overhangs the sensor. The published models squeeze it to fit; ours cut it.
        self._size = (grid[1] * cell, grid[0] * cell) if spec.architecture.subcells > 1 else sensor

    def __call__(
        self, t_ns: int, raw: Tensor, focal_px: float | None = None
    ) -> Segmentation | Depth:
        """``raw`` is (outputs, rows, columns), and ``focal_px`` is in the sensor's pixels."""
        planes = self._on_cpu(raw) if raw.is_cpu else self._on_device(raw)
        return self._read(t_ns, planes, self._spec, focal_px and float(focal_px) / self._scale)

    def _on_device(self, raw: Tensor) -> Tensor:
        width, height = self._sensor
        return F.interpolate(raw[None], self._size[::-1], mode="bilinear")[0, :, :height, :width]

    def _on_cpu(self, raw: Tensor) -> Iterator[NDArray[Any]]:
        width, height = self._sensor
        return (cv2.resize(x, self._size)[:height, :width] for x in raw.contiguous().numpy())
