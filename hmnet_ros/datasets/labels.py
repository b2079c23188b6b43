"""The labelled boxes of one instant, and the rules for which of them count."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hmnet_ros.datasets.maps import StoredMap
from hmnet_ros.inference import Detections

MIN_VISIBLE = 0.5
"""An object with a smaller visible share counts neither for nor against a detector."""


class Labels(NamedTuple):
    boxes: NDArray[np.float64]
    """(objects, 4): x1, y1, x2, y2 in pixels."""
    class_ids: NDArray[np.int64]
    ignored: NDArray[np.bool_]
    """Objects that may be found or missed without consequence."""

    def reindexed(self, ids: NDArray[np.int64]) -> Labels:
        """Replace each class id by its entry in ``ids``. An object whose entry is -1 is ignored."""
        new_ids = ids[self.class_ids]
        return Labels(self.boxes, new_ids.clip(0), self.ignored | (new_ids < 0))

    def fingerprint(self, classes: Sequence[str]) -> str:
        rows = zip(*(column.tolist() for column in self), strict=True)
        objects = (
            (classes[i].casefold(), [round(x, 1) for x in box], ignored) for box, i, ignored in rows
        )
        return str(sorted(objects))


NO_OBJECTS = Labels(np.empty((0, 4)), np.empty(0, np.int64), np.empty(0, bool))


def select_detections(result: Detections, kept: Any) -> Detections:
    """The detections that a mask or an array of indices selects."""
    return replace(result, **{k: v[kept] for k, v in vars(result).items() if k != "t_ns"})


def digest(images: Iterable[tuple[str, Labels | StoredMap]], classes: Sequence[str]) -> str:
    """A hash of named labels that depends on neither their order nor their classes' ids."""
    lines = sorted(f"{name} {labels.fingerprint(classes)}" for name, labels in images)
    return hashlib.sha256("\n".join(lines).encode(errors="replace")).hexdigest()


def large_enough(boxes: NDArray[Any], min_diagonal: float, min_side: float) -> Any:
    """Whether a box, or each row of boxes, reaches both sizes."""
    sides = boxes[..., 2:] - boxes[..., :2]
    return (np.hypot(*sides.T) >= min_diagonal) & (sides.min(-1) >= min_side)


def label_objects(
    boxes: NDArray[np.float64],
    class_ids: NDArray[np.int64],
    visible: NDArray[np.float64],
    sensor: tuple[int, int],
    min_diagonal: float,
    min_side: float,
) -> Labels:
    """Clip boxes to the sensor, drop the unseen, and ignore the small and the hidden."""
    seen = visible > 0
    boxes = np.clip(boxes[seen], 0, sensor * 2)
    small = ~large_enough(boxes, min_diagonal, min_side)
    return Labels(boxes, class_ids[seen], small | (visible[seen] < MIN_VISIBLE))
