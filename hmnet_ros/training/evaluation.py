"""Scores a detector on generated drives, by COCO's average precision."""

from __future__ import annotations

import contextlib
import io
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from hmnet_ros.events import MS
from hmnet_ros.inference import Detections, Perceiver
from hmnet_ros.simulation.drive import Drive
from hmnet_ros.training.labels import Labels, label_objects

GEN1_SIZES = (30, 10)
"""The least diagonal and side, in pixels, of the objects that GEN1's protocol scores."""
_FIRST_LABEL_NS = 150 * MS
_LABEL_PERIOD_NS = 50 * MS

Pairs = list[tuple[Labels, Detections]]


def run_on_drives(
    perceiver: Perceiver, drives: Iterable[Drive], sizes: tuple[int, int] = GEN1_SIZES
) -> dict[str, Pairs]:
    """Labels and results every 50 ms, from one run with frames and one without."""
    pairs: dict[str, Pairs] = {"with frames": [], "without frames": []}
    for drive in drives:
        items, labels = [], {}
        for t_ns, events, frame, view in drive.moments():
            items.append((events, frame))
            if t_ns >= _FIRST_LABEL_NS and t_ns % _LABEL_PERIOD_NS == 0:
                labels[t_ns] = label_objects(
                    view.boxes, drive.scene.class_ids, view.visible, perceiver.sensor, *sizes
                )
        for name, found in pairs.items():
            perceiver.reset(start_ns=0)
            results = []
            for events, frame in items:
                results += perceiver.feed(events)
                if frame is not None and name == "with frames":
                    perceiver.feed(frame)
            by_time = {result.t_ns: result for result in results + perceiver.flush()}
            nothing = Detections(
                0, np.empty((0, 4), np.float32), np.empty(0, np.float32), np.empty(0, np.int64)
            )
            found += [(label, by_time.get(t_ns, nothing)) for t_ns, label in labels.items()]
    return pairs


def average_precision(
    pairs: Pairs, classes: Sequence[str], sizes: tuple[int, int] = GEN1_SIZES
) -> dict[str, tuple[float, float]]:
    """AP50, and AP over IoU 0.5 to 0.95, of each class. NaN for a class that has no object.

    An ignored object may be matched once or missed. A box too small to be scored counts only if it
    matches an object that is.
    """
    truth, found = [], []
    for image, (labels, result) in enumerate(pairs):
        for box, class_id, ignored in zip(*labels, strict=True):
            truth.append(_record(image, box, class_id, scored=not ignored))
        for box, class_id, score in zip(result.boxes, result.class_ids, result.scores, strict=True):
            sides = box[2:] - box[:2]
            large = np.hypot(*sides) >= sizes[0] and sides.min() >= sizes[1]
            found.append(_record(image, box, class_id, scored=large) | {"score": float(score)})

    with contextlib.redirect_stdout(io.StringIO()):
        evaluation = COCOeval(
            _dataset(truth, len(pairs), len(classes)),
            _dataset(found, len(pairs), len(classes)),
            "bbox",
        )
        evaluation.params.areaRng, evaluation.params.areaRngLbl = [[1, 1]], ["all"]
        evaluation.evaluate()
        evaluation.accumulate()
    precision = evaluation.eval["precision"][..., 0, -1]  # (IoUs, recalls, classes); -1 for none
    precision = np.where(precision < 0, np.nan, precision)
    return {
        name: (float(precision[0, :, i].mean()), float(precision[..., i].mean()))
        for i, name in enumerate(classes)
    }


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
