"""Random views of pictures that have a class mask or a depth map, to train on."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from hmnet_ros.common.rng import Rng
from hmnet_ros.datasets.maps import UNLABELLED
from hmnet_ros.datasets.pictures import PictureDataset
from hmnet_ros.simulation.collage import Collage, Layer, Motion
from hmnet_ros.simulation.filming import DAVIS346
from hmnet_ros.training.tasks import HMNET_TASKS

_CACHED_PICTURES = 4096
_COUNTED_PICTURES = 100
"""So many tell how rare each class is."""
_MARGIN_PX = 16
"""How far a picture reaches past the view, so that the camera can move."""
_ZOOMS = (0.6, 1.5)
"""Over the scale at which a picture just fills the sensor. It always fills the view."""
_FOCUS_TRIES = 20
"""A view of a mask is the one of so many draws whose focus lies on the rarest class."""


class PictureViews:
    """Shows one picture at a time, upright, as its layout is what tells depth and classes."""

    def __init__(self, dataset: PictureDataset, focal_px: float) -> None:
        """Depth is given for a lens of ``focal_px``, however the picture is scaled."""
        self._dataset, self._focal_px = dataset, focal_px
        self._read = lru_cache(_CACHED_PICTURES)(self._read_picture)
        dense = HMNET_TASKS[dataset.spec.task].dense_labels
        assert dense is not None
        self._dense, self._rarity = dense, np.zeros(UNLABELLED + 1)
        if dataset.spec.classes:
            numbers = range(
                0, len(dataset.pictures), -(-len(dataset.pictures) // _COUNTED_PICTURES)
            )
            pixels = sum(
                np.bincount(self._read(i)[1].ravel(), minlength=UNLABELLED + 1) for i in numbers
            )
            self._rarity[:UNLABELLED] = 1 / np.add(pixels, 1)[:UNLABELLED]

    def generate(self, rng: Rng, size: tuple[int, int], duration_s: float) -> Collage:
        """A duration of 0 gives a view without motion."""
        number, focus = self._draw(rng)
        grey, labels = self._read(number)
        margin, whole = _MARGIN_PX * (duration_s > 0), np.array(grey.shape[::-1])
        zoomed = max(DAVIS346 / whole) * rng.log_uniform(*_ZOOMS)
        scale = max(zoomed, *np.add(size, 2 * margin) / whole)
        scaled = [round(side * scale) for side in grey.shape[::-1]]
        mirrors = rng.bernoulli(0.5)
        across, focus = np.s_[:, :: 1 - 2 * mirrors], (abs(mirrors - focus[0]), focus[1])
        method = cv2.INTER_AREA if scale < 0.7 else cv2.INTER_LINEAR
        light = ((np.arange(256) / 255) ** rng.uniform(1, 2.2)).astype(np.float32)
        brightness = cv2.LUT(cv2.resize(grey[across], scaled, interpolation=method), light)
        labels = cv2.resize(labels[across], scaled, interpolation=cv2.INTER_NEAREST_EXACT)
        maps = {self._dense.rendered: self._dense.zoomed(labels, scale / self._focal_px)}
        place = size[0] / 2, size[1] / 2
        x, y = (
            half
            + min(
                max(round(at * side - half * rng.uniform(0.4, 1.6)), margin),
                side - 2 * half - margin,
            )
            for at, side, half in zip(focus, scaled, place, strict=True)
        )
        motion = Motion.draw(rng, 280) if duration_s and rng.bernoulli(0.85) else Motion()
        no_objects = np.empty((0, 4)), np.empty(0, np.int64), np.empty(0)
        layer = Layer(np.asarray(brightness), None, *no_objects, (x, y), place, motion, **maps)
        return Collage([layer], size, duration_s / 2)

    def _draw(self, rng: Rng) -> tuple[int, tuple[float, float]]:
        """A picture, and a place to show in it as shares of its width and height."""

        def rarity(draw: tuple[int, tuple[float, float]]) -> float:
            number, (x, y) = draw
            mask = self._read(number)[1]
            return float(self._rarity[mask[int(y * len(mask)), int(x * mask.shape[1])]])

        count = len(self._dataset.pictures)
        draws = [(rng.randrange(count), (rng.random(), rng.random())) for _ in range(_FOCUS_TRIES)]
        return max(draws, key=rarity) if self._rarity.any() else draws[0]

    def _read_picture(self, number: int) -> tuple[NDArray[Any], NDArray[Any]]:
        picture = self._dataset.pictures[number]
        grey = cv2.cvtColor(picture.read()[0], cv2.COLOR_RGB2GRAY)
        return grey, picture.read_map(self._dataset.spec.task)
