"""From a detection head's raw candidates to boxes."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hmnet_ros.models.hmnet import ModelSpec
from hmnet_ros.models.hmnet.detection import OBJECT, anchors, decode_boxes


@dataclass(frozen=True, eq=False)
class Detections:
    """The objects at the end of one window, by falling score."""

    t_ns: int
    boxes: NDArray[np.float32]
    """(count, 4): x1, y1, x2, y2 in the sensor's pixels."""
    scores: NDArray[np.float32]
    class_ids: NDArray[np.int64]
    """Indices into the model's classes."""


class BoxDecoder:
    """Thresholds, suppresses overlaps within each class, and clips to the sensor."""

    def __init__(
        self, spec: ModelSpec, grid: tuple[int, int], sensor: tuple[int, int], scale: int
    ) -> None:
        self._anchors = anchors(grid, spec.architecture.stride * scale).numpy()
        self._corner = np.array(sensor * 2, np.float32)
        self._nms_iou = spec.nms_iou

    def __call__(self, t_ns: int, raw: Tensor, threshold: float) -> Detections:
        """``raw`` is (candidates, 5 + classes), on the CPU."""
        chances = raw[:, OBJECT].contiguous().sigmoid().numpy()
        likely = np.flatnonzero(chances >= threshold)  # no score exceeds the object probability
        rows = torch.from_numpy(raw.numpy()[likely])
        class_chances = rows[:, OBJECT + 1 :].sigmoid().numpy()
        scores, class_ids = chances[likely] * class_chances.max(1), class_chances.argmax(1)
        boxes = decode_boxes(rows, torch.from_numpy(self._anchors[likely])).numpy()

        rectangles = boxes.astype(np.float64)
        rectangles[:, 2:] -= rectangles[:, :2]
        kept = np.zeros(len(boxes), bool)
        passed = scores >= threshold
        for class_id in set(class_ids[passed].tolist()):
            members = np.flatnonzero(passed & (class_ids == class_id))
            chosen = cv2.dnn.NMSBoxes(
                rectangles[members].tolist(), scores[members].tolist(), 0, self._nms_iou
            )
            kept[members[np.asarray(chosen, int).ravel()]] = True

        boxes = np.minimum(np.maximum(boxes, 0), self._corner)
        order = np.flatnonzero(kept & (boxes[:, 2:] > boxes[:, :2]).all(1))
        order = order[np.argsort(-scores[order], kind="stable")]
        return Detections(t_ns, boxes[order], scores[order], class_ids[order])
