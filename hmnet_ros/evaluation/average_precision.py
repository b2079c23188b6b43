"""COCO's average precision, with GEN1's rule for small objects."""

from __future__ import annotations

import contextlib
import io
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from hmnet_ros.datasets.classes import class_ids
from hmnet_ros.datasets.labels import Labels, large_enough
from hmnet_ros.inference import Detections

GEN1_SIZES = (30, 10)
"""The least diagonal and side, in pixels, of the objects that GEN1's protocol scores."""


class DetectionScore:
    """AP50, and AP over IoU 0.5 to 0.95, of each class, or NaN if it has no object; and mAP.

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

    def report(self) -> dict[str, float]:
        with contextlib.redirect_stdout(io.StringIO()):
            sides = (
                _dataset(each, self._images, len(self._classes))
                for each in (self._truth, self._found)
            )
            evaluation = COCOeval(*sides, iouType="bbox")
            evaluation.params.areaRng, evaluation.params.areaRngLbl = [[1, 1]], ["all"]
            evaluation.evaluate()
            evaluation.accumulate()
        precision = evaluation.eval["precision"][
            ..., 0, -1
        ]  # (IoUs, recalls, classes); -1 for none
        precision = np.where(precision < 0, np.nan, precision)
        known = precision[~np.isnan(precision)]
        return {"mAP": float(known.mean()) if known.size else np.nan} | {
            f"{metric} {name}": float(values[..., i].mean())
            for metric, values in (("AP50", precision[0]), ("AP", precision))
            for i, name in enumerate(self._classes)
        }


def selected(result: Detections, kept: Any) -> Detections:
    return replace(result, **{k: v[kept] for k, v in vars(result).items() if k != "t_ns"})


def renamed(result: Detections, theirs: Sequence[str], ours: Sequence[str]) -> Detections:
    """With class ids that index ``ours``, and without the boxes of other classes."""
    ids = class_ids(theirs, ours)[result.class_ids]
    return selected(replace(result, class_ids=ids), ids >= 0)


def _record(image: int, box: Any, class_id: int, scored: bool) -> dict[str, Any]:
    """COCO ignores what lies outside a range of areas, so the area here only says which it is."""
    x1, y1, x2, y2 = box.tolist()
    return {
        "image_id": image,
        "category_id": int(class_id),
        "bbox": [x1, y1, x2 - x1, y2 - y1],
        "area": int(scored),
        "iscrowd": 0,
    }


def _dataset(records: list[dict[str, Any]], images: int, classes: int) -> COCO:
    coco = COCO()
    coco.dataset = {
        "images": [{"id": i} for i in range(images)],
        "categories": [{"id": i} for i in range(classes)],
        "annotations": [record | {"id": i + 1} for i, record in enumerate(records)],
    }
    coco.createIndex()
    return coco
