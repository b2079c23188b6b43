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

    boxes, kept, count = np.empty((len(likely), 4), np.float32), np.empty(len(likely), np.int64), 0
    for i in np.argsort(-scores, kind="mergesort"):
        if scores[i] < threshold:
            break
        cell, box = likely[i], boxes[i]
        for axis in range(2):  # as decode_boxes does
            centre = (anchors[cell, axis] + raw[cell, axis]) * anchors[cell, 2]
            half = np.exp(min(raw[cell, 2 + axis], 30.0)) * anchors[cell, 2] / 2
            box[axis], box[2 + axis] = centre - half, centre + half
        for j in kept[:count]:
            if class_ids[j] == class_ids[i] and _iou(box, boxes[j]) > nms_iou:
                break
        else:
            kept[count], count = i, count + 1

    boxes = np.minimum(np.maximum(boxes[kept[:count]], np.float32(0)), corner)
    visible = (boxes[:, 2] > boxes[:, 0]) & (boxes[:, 3] > boxes[:, 1])
    return boxes[visible], scores[kept[:count][visible]], class_ids[kept[:count][visible]]


@kernel
def _iou(a: Floats, b: Floats) -> float:
    shared = max(min(a[2], b[2]) - max(a[0], b[0]), 0.0) * max(
        min(a[3], b[3]) - max(a[1], b[1]), 0.0
    )
    return float(shared / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared))


class BoxDecoder:
    """Thresholds, suppresses overlaps within each class, clips to the sensor, and gives ids."""

    def __init__(
        self, spec: ModelSpec, grid: tuple[int, int], sensor: tuple[int, int], scale: int
    ) -> None:
        self._anchors = anchors(grid, spec.architecture.stride * scale).numpy()
        self._corner = np.array(sensor * 2, np.float32)
        self._nms_iou = float(spec.nms_iou)
        self.identities = Identities()

    def __call__(self, t_ns: int, raw: Tensor, threshold: float) -> Detections:
        """``raw`` is (candidates, 5 + classes), on the CPU."""
        candidates = np.ascontiguousarray(raw.numpy())
        boxes, scores, class_ids = _select(
            candidates, self._anchors, self._corner, float(threshold), self._nms_iou
        )
        return Detections(
            t_ns, boxes, scores, class_ids, self.identities.assign(t_ns, boxes, class_ids)
        )
