"""From a detection head's raw candidates to boxes."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from hmnet_ros.inference.identities import Identities
from hmnet_ros.jit import kernel
from hmnet_ros.models.hmnet import ModelSpec
from hmnet_ros.models.hmnet.detection import OBJECT, anchors

Floats = NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class Detections:
    """The objects at the end of one window, by falling score."""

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
    raw: Floats, anchors: Floats, corner: Floats, threshold: float, nms_iou: float
) -> tuple[Floats, Floats, NDArray[np.int64]]:
    """Compiled, as the same in array operations costs a tenth of the bundled model's step."""
    least_logit = np.log(threshold / (1 - threshold)) - 0.01  # no score exceeds its object's chance
    (likely,) = np.nonzero(raw[:, OBJECT] >= least_logit)
    scores, class_ids = np.empty(len(likely), np.float32), np.empty(len(likely), np.int64)
    for i, cell in enumerate(likely):
        class_ids[i] = np.argmax(raw[cell, OBJECT + 1 :])
        logits = raw[cell, OBJECT], raw[cell, OBJECT + 1 + class_ids[i]]
        scores[i] = 1 / ((1 + np.exp(-logits[0])) * (1 + np.exp(-logits[1])))

    kept, count = np.empty(len(likely), np.int64), 0
    standing = np.empty((5, len(likely)), np.float32)  # the corners and class of each kept box
    for i in np.argsort(-scores, kind="mergesort"):
        if scores[i] < threshold:
            break
        cell = likely[i]
        for axis in range(2):  # as decode_boxes does
            centre = (anchors[cell, axis] + raw[cell, axis]) * anchors[cell, 2]
            half = np.exp(min(raw[cell, 2 + axis], 30.0)) * anchors[cell, 2] / 2
            standing[axis, count], standing[2 + axis, count] = centre - half, centre + half
        standing[4, count] = class_ids[i]
        if not _overlaps(standing, count, np.float32(nms_iou)):
            kept[count], count = i, count + 1

    boxes = np.minimum(np.maximum(standing[:4, :count].T.copy(), np.float32(0)), corner)
    visible = (boxes[:, 2] > boxes[:, 0]) & (boxes[:, 3] > boxes[:, 1])
    return boxes[visible], scores[kept[:count][visible]], class_ids[kept[:count][visible]]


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
    """Thresholds, suppresses overlaps within each class, clips to the sensor, and gives ids."""

    def __init__(
        self,
        spec: ModelSpec,
        grid: tuple[int, int],
        sensor: tuple[int, int],
        scale: int,
        identities: Identities,
    ) -> None:
        arch = spec.architecture
        self._anchors = anchors(grid, arch.head_stride * scale, arch.candidate_levels).numpy()
        self._corner = np.array(sensor * 2, np.float32)
        self._nms_iou = float(spec.nms_iou)
        self._identities = identities

    def __call__(self, t_ns: int, raw: Tensor, threshold: float) -> Detections:
        """``raw`` is (candidates, 5 + classes), on the CPU."""
        candidates = np.ascontiguousarray(raw.numpy())
        boxes, scores, class_ids = _select(
            candidates, self._anchors, self._corner, float(threshold), self._nms_iou
        )
        return Detections(
            t_ns, boxes, scores, class_ids, self._identities.assign(t_ns, boxes, class_ids)
        )
