"""The HMNet paper's metrics. A score is given pairs of truth and result, and then reports."""

from __future__ import annotations

import contextlib
import io
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from hmnet_ros.datasets.labels import Labels, large_enough
from hmnet_ros.inference import Depth, Detections, Segmentation

Report = dict[str, float]
"""The value of each metric, by its name."""

GEN1_SIZES = (30, 10)
"""The smallest diagonal and side, in pixels, of the objects that GEN1's protocol scores."""


class Score(Protocol):
    """Accumulates one task's metrics."""

    def add(self, truth: Any, result: Any, /) -> None: ...

    def report(self) -> Report: ...


class DetectionScore:
    """COCO's mAP, and each class's AP50 and AP over IoU 0.5 to 0.95.

    A class without objects scores NaN.
    An ignored object may be matched once or missed. A box too small to be scored counts only if it
    matches an object that is.
    """

    def __init__(self, classes: Sequence[str], sizes: tuple[int, int] = GEN1_SIZES) -> None:
        self._classes, self._sizes, self._images = classes, sizes, 0
        self._truth: list[dict[str, Any]] = []
        self._found: list[dict[str, Any]] = []

    def add(self, labels: Labels, result: Detections) -> None:
        for box, class_id, ignored in zip(*labels, strict=True):
            self._truth.append(_record(self._images, box, class_id, scored=not ignored))
        for box, class_id, score in zip(result.boxes, result.class_ids, result.scores, strict=True):
            large = large_enough(box, *self._sizes)
            self._found.append(
                _record(self._images, box, class_id, large) | {"score": float(score)}
            )
        self._images += 1

    def report(self) -> Report:
        with contextlib.redirect_stdout(io.StringIO()):
            sides = (
                _indexed(each, self._images, len(self._classes))
                for each in (self._truth, self._found)
            )
            evaluation = COCOeval(*sides, iouType="bbox")
            evaluation.params.areaRng, evaluation.params.areaRngLbl = [[1, 1]], ["all"]
            evaluation.evaluate()
            evaluation.accumulate()
        # (IoU thresholds, recalls, classes), with -1 for a class that has no object
        precision = evaluation.eval["precision"][..., 0, -1]
        precision = np.where(precision < 0, np.nan, precision)
        known = precision[~np.isnan(precision)]
        return {"mAP": float(known.mean()) if known.size else np.nan} | {
            f"{metric} {name}": float(values[..., i].mean())
            for metric, values in (("AP50", precision[0]), ("AP", precision))
            for i, name in enumerate(self._classes)
        }


class SegmentationScore:
    """IoU per class, with intersections and unions summed over all images, and pixel accuracy.

    A value beyond the classes means "no class". Pixels with such a label are left out if
    ``skip_unlabelled`` is set, and otherwise count against whatever class is predicted there.
    """

    def __init__(self, classes: Sequence[str], skip_unlabelled: bool = True) -> None:
        self._classes, self._skip_unlabelled = classes, skip_unlabelled
        self._confusion = np.zeros((len(classes) + 1,) * 2, np.int64)

    def add(self, labels: NDArray[np.uint8], result: Segmentation) -> None:
        none, side = len(self._classes), len(self._confusion)
        pairs = np.minimum(labels, none).astype(np.int64) * side + np.minimum(result.labels, none)
        pairs = pairs[labels < none] if self._skip_unlabelled else pairs.ravel()
        self._confusion += np.bincount(pairs, minlength=side**2).reshape(side, side)

    def report(self) -> Report:
        """A class that is neither present nor predicted has no IoU, and is left out of the mean."""
        confusion, shared = self._confusion, self._confusion.diagonal()[:-1]
        if not confusion.any():
            return {}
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
    WITHOUT_UNIT = ("AbsRel", "RMSE log", "delta 1", "delta 2", "delta 3")
    """The metrics that still hold if truth and result are both off by one factor."""

    def __init__(self, range_m: tuple[float, float]) -> None:
        self._range_m = range_m
        self._values: dict[str, list[float]] = {}

    def add(self, depth_m: NDArray[np.float32], result: Depth) -> None:
        valid = (depth_m >= self._range_m[0]) & (depth_m <= self._range_m[1])
        if not valid.any():
            return
        assert result.depth_m is not None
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

    def report(self) -> Report:
        return {name: float(np.mean(values)) for name, values in self._values.items()}


def _record(image: int, box: Any, class_id: int, scored: bool) -> dict[str, Any]:
    """COCOeval ignores boxes outside a range of areas, so the area serves as the flag for that."""
    x1, y1, x2, y2 = box.tolist()
    return {
        "image_id": image,
        "category_id": int(class_id),
        "bbox": [x1, y1, x2 - x1, y2 - y1],
        "area": int(scored),
        "iscrowd": 0,
    }


def _indexed(records: list[dict[str, Any]], images: int, classes: int) -> COCO:
    coco = COCO()
    coco.dataset = {
        "images": [{"id": i} for i in range(images)],
        "categories": [{"id": i} for i in range(classes)],
        "annotations": [record | {"id": i + 1} for i, record in enumerate(records)],
    }
    coco.createIndex()
    return coco
