"""Random collages of labelled pictures, to train on."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from hmnet_ros.common.rng import Rng
from hmnet_ros.datasets.labels import Labels
from hmnet_ros.datasets.pictures import PictureDataset
from hmnet_ros.simulation.collage import (
    Collage,
    Layer,
    Motion,
    share_inside,
    similarity,
    warp,
    warp_boxes,
)

_CACHED_PICTURES = 8192
_CUT_OUTS_PER_CLASS = 700
_MIN_CUT_OUT_PX = 50
_GRABCUT_PX = 64
_MARGIN_PX = 24
"""How far the background reaches past the view, so that the camera can move."""
_DOUBTFUL = 0.3
"""The visible share that is given to an ignored object, so that it stays ignored."""

Grey = NDArray[Any]


class CutOut(NamedTuple):
    pixels: Grey
    opacity: NDArray[Any]
    class_id: int


class CollageGenerator:
    """Most collages show an object of a random class at a size at which a sensor would see it."""

    def __init__(self, dataset: PictureDataset) -> None:
        self._dataset = dataset  # held because its unpacked files are deleted with it
        self._pictures = pictures = dataset.pictures
        self._grey = lru_cache(_CACHED_PICTURES)(self._read)
        self._cut_out = lru_cache(None)(self._segment)
        self._showing: list[list[int]] = [[] for _ in dataset.spec.classes]
        self._isolated: list[list[tuple[int, int]]] = [[] for _ in dataset.spec.classes]
        for number, (_, size, labels, _) in enumerate(pictures):
            for class_id in set(labels.class_ids[~labels.ignored].tolist()):
                self._showing[class_id].append(number)
            for i in _isolated(labels, size):
                self._isolated[labels.class_ids[i]].append((number, i))
        for pool in self._isolated:
            Rng(0).shuffle(pool)
            del pool[_CUT_OUTS_PER_CLASS:]

    def generate(self, rng: Rng, size: tuple[int, int], duration_s: float) -> Collage:
        """A duration of 0 gives a collage without motion, which is cheaper."""
        moves = duration_s > 0 and rng.bernoulli(0.82)
        camera = Motion.draw(rng, 280) if moves else Motion()
        margin = _MARGIN_PX * moves
        light = ((np.arange(256) / 255) ** rng.uniform(1, 2.2)).astype(np.float32)
        pixels, *objects = self._background(rng, (size[0] + 2 * margin, size[1] + 2 * margin))
        place = rng.uniform(0, size[0]), rng.uniform(0, size[1])
        anchor = place[0] + margin, place[1] + margin
        layers = [Layer(cv2.LUT(pixels, light), None, *objects, anchor, place, camera)]  # type: ignore[arg-type, call-arg]
        count = rng.choice([1, 2, 3, 4] if duration_s and not moves else [0, 0, 0, 0, 1, 2])
        for _ in range(count * any(self._isolated)):
            layers.append(self._foreground(rng, size, light, float(pixels.mean())))
        if rng.bernoulli(0.15):
            stop_s = rng.around(duration_s / 2)
            layers = [x._replace(motion=replace(x.motion, stop_s=stop_s)) for x in layers]
        return Collage(layers, size, duration_s / 2)

    def _background(self, rng: Rng, size: tuple[int, int]) -> tuple[Any, ...]:
        """Pixels, boxes, class ids and visible shares. Small pictures lie on top of others."""
        pieces = [self._piece(rng, size)]
        while len(pieces) < 3 and share_inside(np.array([[0, 0, *size]]), pieces[-1][1]) < 0.85:
            pieces.append(self._piece(rng, size, fills=len(pieces) == 2 or rng.bernoulli(0.6)))
        canvas = np.full(size[::-1], rng.randrange(256), np.uint8)
        boxes: Any = np.empty((0, 4))
        class_ids: Any = np.empty(0, np.int64)
        visible: Any = np.empty(0)
        for pixels, (x1, y1, x2, y2), labels in reversed(pieces):
            canvas[y1:y2, x1:x2] = pixels[y1:y2, x1:x2]
            visible = visible * (1 - share_inside(boxes, (x1, y1, x2, y2)))
            boxes, class_ids = np.vstack([boxes, labels.boxes]), np.append(class_ids, labels[1])
            visible = np.append(visible, np.where(labels.ignored, _DOUBTFUL, 1))
        seen = (visible > 0.05) & (share_inside(boxes, (0, 0, *size)) > 0)
        return canvas, boxes[seen], class_ids[seen], visible[seen]

    def _piece(
        self, rng: Rng, size: tuple[int, int], fills: bool = False
    ) -> tuple[Grey, list[int], Labels]:
        """One picture on a canvas, the region that it covers, and its labels."""
        weights = [len(numbers) for numbers in self._showing]
        if fills or rng.bernoulli(0.3) or not any(weights):
            grey, labels = self._grey(rng.randrange(len(self._pictures)))
            cover = max(size[0] / grey.shape[1], size[1] / grey.shape[0])
            scale = cover * rng.log_uniform(1, max(1.3 / cover, 1.01))
            focus = np.array([rng.random(), rng.random()]) * grey.shape[::-1]
        else:
            (class_id,) = rng.choices(range(len(weights)), weights)
            grey, labels = self._grey(rng.choice(self._showing[class_id]))
            own = labels.boxes[(labels.class_ids == class_id) & ~labels.ignored]
            sides = own[:, 2:] - own[:, :2]
            diagonals = np.hypot(*sides.T)
            (i,) = rng.choices(range(len(own)), (diagonals.clip(1, 60) ** 2).tolist())
            scale = min(_apparent_size(rng, size) / diagonals[i], rng.uniform(1.0, 1.4))
            focus = own[i, :2] + sides[i] / 2
        stretch = rng.log_uniform(0.88, 1.14)
        width, height = (
            max(2, round(side * scale * s))
            for side, s in zip(grey.shape[::-1], (stretch, 1 / stretch), strict=True)
        )
        factors = np.array([width / grey.shape[1], height / grey.shape[0], 1])
        while grey.shape[1] > 1.6 * width and min(grey.shape) > 8:  # OpenCV halves fastest
            grey = grey[: len(grey) // 2 * 2, : grey.shape[1] // 2 * 2]
            grey = cv2.resize(grey, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
            factors[:2] *= 2
            labels, focus = labels._replace(boxes=labels.boxes / 2), focus / 2
        corner = [
            sorted((0, room - extent, rng.uniform(0.15, 0.85) * room - at))[1]
            for room, extent, at in zip(size, (width, height), focus * factors[:2], strict=True)
        ]
        middle = np.divide(size, 2)
        roll = rng.gauss(0, 0.22 if rng.bernoulli(0.25) else 0.02)
        mirror = np.diag([rng.sign(), 1, 1])
        matrix = similarity(1, roll, (0, 0), middle) @ mirror
        matrix = matrix @ similarity(1, 0, middle, corner) @ np.diag(factors)
        (region,) = warp_boxes(np.array([[0, 0, *grey.shape[::-1]]]), matrix)
        return (
            warp(grey, matrix, size, cv2.BORDER_CONSTANT),
            region.round().clip(0, size * 2).astype(int).tolist(),
            labels._replace(boxes=warp_boxes(labels.boxes, matrix)),
        )

    def _foreground(
        self, rng: Rng, size: tuple[int, int], light: NDArray[np.float32], level: float
    ) -> Layer:
        """A cut-out object or a random blob, so that pasting and motion do not betray objects."""
        (pool,) = rng.choices(self._isolated, [len(pool) for pool in self._isolated])
        pixels, opacity, class_id = self._cut_out(*rng.choice(pool))
        boxes = np.array([[0.0, 0, 1, 1]])
        if rng.bernoulli(0.35):
            grey, _ = self._grey(rng.randrange(len(self._pictures)))
            top = rng.randrange(len(grey))
            pixels, boxes = grey[top : top + 60, :60].T, boxes[:0]
            side = rng.randint(30, 60)
            opacity = np.zeros((side, rng.randint(30, 60)), np.float32)
            axes = (opacity.shape[1] // 2, side // 2)
            cv2.ellipse(opacity, axes, axes, rng.uniform(0, 180), 0, 360, (1.0,), -1)
        scale = min(_apparent_size(rng, size) / math.hypot(*opacity.shape), 1.5)
        width, height = (max(3, round(side * scale)) for side in opacity.shape[::-1])
        across = rng.sign()
        pixels, opacity = (
            cv2.resize(x[:, ::across], (width, height), interpolation=cv2.INTER_AREA)
            for x in (pixels, opacity)
        )
        gain = (level / max(pixels.mean(), 8)) ** 0.5 * rng.log_uniform(0.55, 1.4)
        return Layer(
            light[np.asarray(cv2.convertScaleAbs(pixels, alpha=gain), np.uint8)],
            np.asarray(opacity, np.float32),
            boxes * (width, height, width, height),
            np.full(len(boxes), class_id),
            np.ones(len(boxes)),
            (width / 2, height / 2),
            (rng.uniform(0, size[0]), rng.uniform(0.2, 0.9) * size[1]),
            Motion.draw(rng, 220),
        )

    def _read(self, number: int) -> tuple[Grey, Labels]:
        pixels, labels = self._pictures[number].read()
        return np.asarray(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), np.uint8), labels

    def _segment(self, number: int, i: int) -> CutOut:
        """GrabCut tells the object from the rest of its box."""
        pixels, labels = self._pictures[number].read()
        x1, y1, x2, y2 = labels.boxes[i].round().astype(int).tolist()
        x2, y2 = max(x2, x1 + 1), max(y2, y1 + 1)
        scale = _GRABCUT_PX / max(x2 - x1, y2 - y1)
        width, height, rim = max(4, round((x2 - x1) * scale)), max(4, round((y2 - y1) * scale)), 6
        matrix = similarity(scale, 0, (x1, y1), (rim, rim))
        around = warp(pixels, matrix, (width + 2 * rim, height + 2 * rim), cv2.BORDER_REPLICATE)
        mask = np.full(around.shape[:2], cv2.GC_BGD, np.uint8)
        inside = mask[rim:-rim, rim:-rim]
        inside[:] = cv2.GC_PR_FGD
        inside[height // 5 : 3 * height // 5, 2 * width // 5 : 3 * width // 5] = cv2.GC_FGD
        cv2.setRNGSeed(0)
        cv2.grabCut(around, mask, (0, 0, 1, 1), np.zeros((1, 65)), np.zeros((1, 65)), 2, 1)
        grey = cv2.cvtColor(pixels[y1:y2, x1:x2], cv2.COLOR_RGB2GRAY)
        opacity = cv2.resize((inside & 1).astype(np.float32), grey.shape[::-1])
        return CutOut(np.asarray(grey, np.uint8), np.asarray(opacity), int(labels.class_ids[i]))


def _apparent_size(rng: Rng, size: tuple[int, int]) -> float:
    """An object's diagonal in pixels."""
    return rng.log_uniform(26, 110) if rng.bernoulli(0.78) else rng.uniform(100, 1.15 * max(size))


def _isolated(labels: Labels, size: tuple[int, int]) -> list[int]:
    """The objects that are large, whole, and all but alone in their boxes."""
    boxes, sides = labels.boxes, labels.boxes[:, 2:] - labels.boxes[:, :2]
    whole = (boxes[:, :2] > 2).all(1) & (boxes[:, 2:] < np.subtract(size, 2)).all(1)
    large = sides.max(1, initial=0) >= _MIN_CUT_OUT_PX * max(1, max(size) / 640)
    return [
        i
        for i in np.flatnonzero(whole & large & ~labels.ignored).tolist()
        if (share_inside(boxes[~labels.ignored], boxes[i]) > 0.25).sum() == 1
    ]
