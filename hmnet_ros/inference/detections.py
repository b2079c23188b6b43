"""From a detection head's raw candidates to boxes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from hmnet_ros.common.jit import kernel
from hmnet_ros.inference.multi_object_tracker import MultiObjectTracker
from hmnet_ros.models.hmnet import ModelSpec
from hmnet_ros.models.hmnet.architecture import OBJECT, candidate_cells

Floats = NDArray[np.float32]

_MIN_VOTER_SCORE = 0.05


@dataclass(frozen=True, eq=False)
class Detections:
    """The objects at the end of one window, by falling score."""

    task: ClassVar[str] = "detection"
    t_ns: int
    boxes: NDArray[np.float32]
    """(count, 4): x1, y1, x2, y2 in the sensor's pixels."""
    scores: NDArray[np.float32]
    class_ids: NDArray[np.int64]
    """Indices into the model's classes."""
    track_ids: NDArray[np.int64]
    """Each stays on one object from result to result."""


@kernel
def _select(
    raw: Floats, anchors: Floats, corner: Floats, threshold: float, nms_iou: float, votes: bool
) -> tuple[Floats, Floats, NDArray[np.int64]]:
    """Compiled, as the same in array operations costs a tenth of the bundled model's step."""
    floor = min(threshold, _MIN_VOTER_SCORE) if votes else threshold
    min_logit = np.log(floor / (1 - floor)) - 0.01  # no score exceeds its object's probability
    (likely,) = np.nonzero(raw[:, OBJECT] >= min_logit)
    scores, class_ids = np.empty(len(likely), np.float32), np.empty(len(likely), np.int64)
    corners = np.empty((len(likely), 4), np.float32)
    for i, cell in enumerate(likely):
        for axis in range(2):  # as decode_boxes does
            centre = (anchors[cell, axis] + raw[cell, axis]) * anchors[cell, 2]
            half = np.exp(min(raw[cell, 2 + axis], 30.0)) * anchors[cell, 2] / 2
            corners[i, axis], corners[i, 2 + axis] = centre - half, centre + half
        class_ids[i] = np.argmax(raw[cell, OBJECT + 1 :])
        logits = raw[cell, OBJECT], raw[cell, OBJECT + 1 + class_ids[i]]
        scores[i] = 1 / ((1 + np.exp(-logits[0])) * (1 + np.exp(-logits[1])))

    kept, count = np.empty(len(likely), np.int64), 0
    standing = np.empty((5, len(likely)), np.float32)  # the corners and class of each kept box
    for i in np.argsort(-scores, kind="mergesort"):
        if scores[i] < threshold:
            break
        standing[:4, count], standing[4, count] = corners[i], class_ids[i]
        if not _overlaps(standing, count, np.float32(nms_iou)):
            kept[count], count = i, count + 1

    boxes = _voted(kept[:count], corners, scores, class_ids) if votes else corners[kept[:count]]
    boxes = np.minimum(np.maximum(boxes, np.float32(0)), corner)
    visible = (boxes[:, 2] > boxes[:, 0]) & (boxes[:, 3] > boxes[:, 1])
    return boxes[visible], scores[kept[:count][visible]], class_ids[kept[:count][visible]]


@kernel
def _voted(
    kept: NDArray[np.int64], corners: Floats, scores: Floats, class_ids: NDArray[np.int64]
) -> Floats:
    """Each kept box, averaged with the candidates of its class that mostly coincide with it."""
    boxes, voters = np.zeros((len(kept), 4), np.float32), np.nonzero(scores >= _MIN_VOTER_SCORE)[0]
    for row, i in enumerate(kept):
        (x1, y1, x2, y2), total = corners[i], scores[i] ** 2 + 1e-9
        boxes[row] = corners[i] * total
        for j in voters:
            left, top, right, bottom = corners[j]
            width, height = min(x2, right) - max(x1, left), min(y2, bottom) - max(y1, top)
            both = (x2 - x1) * (y2 - y1) + (right - left) * (bottom - top)
            if j != i and class_ids[j] == class_ids[i] and 3 * max(width, 0) * height > both:
                total += scores[j] ** 2  # their IoU is over a half
                for side in range(4):
                    boxes[row, side] += corners[j, side] * scores[j] ** 2
        boxes[row] /= total
    return boxes


@kernel
def _overlaps(boxes: Floats, last: int, iou: np.float32) -> bool:
    """Whether a box has more than this IoU with an earlier one of its class. Vectorises."""
    (x1, y1, x2, y2, kind), zero, found = boxes[:, last], np.float32(0), 0
    for j in range(last):
        width = max(min(x2, boxes[2, j]) - max(x1, boxes[0, j]), zero)
        shared = width * max(min(y2, boxes[3, j]) - max(y1, boxes[1, j]), zero)
        both = (x2 - x1) * (y2 - y1) + (boxes[2, j] - boxes[0, j]) * (boxes[3, j] - boxes[1, j])
        found += (boxes[4, j] == kind) & (shared > iou * (both - shared))
    return found > 0


class BoxDecoder:
    """Thresholds, suppresses overlaps within each class, clips to the sensor, and gives ids.

    With a MobileNet, the suppressed candidates also vote on the box that stays, which steadies it.
    """

    def __init__(
        self,
        spec: ModelSpec,
        grid: tuple[int, int],
        sensor: tuple[int, int],
        scale: int,
        objects: MultiObjectTracker,
    ) -> None:
        self._objects = objects
        arch = spec.architecture
        self._anchors = candidate_cells(grid, arch.head_stride * scale, arch.candidate_levels)
        self._corner = np.array(sensor * 2, np.float32)
        self._nms_iou, self._votes = float(spec.nms_iou), arch.pyramid > 0

    def __call__(self, t_ns: int, raw: Floats, threshold: float) -> Detections:
        """``raw`` is (candidates, 5 + classes)."""
        candidates = np.ascontiguousarray(raw)
        boxes, scores, class_ids = _select(
            candidates, self._anchors, self._corner, float(threshold), self._nms_iou, self._votes
        )
        return Detections(
            t_ns, boxes, scores, class_ids, self._objects.assign(t_ns, boxes, class_ids)
        )
