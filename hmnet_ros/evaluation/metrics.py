"""The paper's metrics. Each scorer is given pairs of truth and result, and then reports."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from hmnet_ros.inference import Depth, Segmentation


class SegmentationScore:
    """Intersections and unions are summed over all images.

    A value past the classes is no class. Pixels with such a label count only if not ``ignores``.
    """

    def __init__(self, classes: Sequence[str], ignores: bool = True) -> None:
        self._classes, self._ignores = classes, ignores
        self._confusion = np.zeros((len(classes) + 1,) * 2, np.int64)

    def add(self, labels: NDArray[np.uint8], result: Segmentation) -> None:
        none, side = len(self._classes), len(self._confusion)
        pairs = np.minimum(labels, none).astype(np.int64) * side + np.minimum(result.labels, none)
        pairs = pairs[labels < none] if self._ignores else pairs.ravel()
        self._confusion += np.bincount(pairs, minlength=side**2).reshape(side, side)

    def report(self) -> dict[str, float]:
        """A class that is neither present nor predicted has no IoU, and is left out of the mean."""
        confusion, shared = self._confusion, self._confusion.diagonal()[:-1]
        with np.errstate(invalid="ignore"):
            ious = shared / ((confusion.sum(0) + confusion.sum(1))[:-1] - shared)
        summary = {
            "mIoU": float(np.nanmean(ious)),
            "pixel accuracy": shared.sum() / confusion.sum(),
        }
        return summary | {f"IoU {name}": iou for name, iou in zip(self._classes, ious, strict=True)}


class DepthScore:
    """Metrics are taken on each image, over the pixels whose truth is in range, then averaged."""

    _NAMES = ("AbsRel", "RMSE (m)", "RMSE log", "delta 1", "delta 2", "delta 3")
    _NEARER_LIMITS_M = (30, 20, 10)

    def __init__(self, range_m: tuple[float, float]) -> None:
        self._range_m = range_m
        self._values: dict[str, list[float]] = {}

    def add(self, depth_m: NDArray[np.float32], result: Depth) -> None:
        valid = (depth_m >= self._range_m[0]) & (depth_m <= self._range_m[1])
        if not valid.any():
            return
        true, found = depth_m[valid], result.depth_m[valid]
        relative, logs = abs(found - true) / true, abs(np.log(found / true))
        figures = [relative.mean(), np.mean((found - true) ** 2) ** 0.5, np.mean(logs**2) ** 0.5]
        figures += [np.mean(logs < power * np.log(1.25)) for power in (1, 2, 3)]
        named = dict(zip(self._NAMES, figures, strict=True))
        for limit in self._NEARER_LIMITS_M:
            if (true <= limit).any():
                named[f"AbsRel to {limit} m"] = relative[true <= limit].mean()
        for name, value in named.items():
            self._values.setdefault(name, []).append(float(value))

    def report(self) -> dict[str, float]:
        return {name: float(np.mean(values)) for name, values in self._values.items()}
