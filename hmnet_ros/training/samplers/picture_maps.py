"""Random views of pictures that have a class mask or a depth map, to train on."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from hmnet_ros.common.rng import Rng
from hmnet_ros.datasets.pictures import PictureDataset
from hmnet_ros.simulation.collage import Collage, Layer, Motion
from hmnet_ros.simulation.filming import DAVIS346
from hmnet_ros.training.tasks import HMNET_TASKS

_CACHED_PICTURES = 4096
_MARGIN_PX = 16
"""How far a picture reaches past the view, so that the camera can move."""
_MAX_ZOOM = 1.7
"""Over the scale at which a picture just fills the sensor."""


class PictureViews:
    """Shows one picture at a time, upright, as its layout is what tells depth and classes."""

    def __init__(self, dataset: PictureDataset, focal_px: float) -> None:
        """Depth is given for a lens of ``focal_px``, however the picture is scaled."""
        self._dataset, self._focal_px = dataset, focal_px
        self._read = lru_cache(_CACHED_PICTURES)(self._read_picture)

    def generate(self, rng: Rng, size: tuple[int, int], duration_s: float) -> Collage:
        """A duration of 0 gives a view without motion."""
        grey, labels = self._read(rng.randrange(len(self._dataset.pictures)))
        margin = _MARGIN_PX * (duration_s > 0)
        covered = np.maximum(np.add(size, 2 * margin), DAVIS346)
        scale = max(covered / grey.shape[::-1]) * _MAX_ZOOM ** (rng.random() ** 2)
        scaled = [round(side * scale) for side in grey.shape[::-1]]
        across = np.s_[:, :: rng.sign()]
        method = cv2.INTER_AREA if scale < 0.7 else cv2.INTER_LINEAR
        light = ((np.arange(256) / 255) ** rng.uniform(1, 2.2)).astype(np.float32)
        brightness = cv2.LUT(cv2.resize(grey[across], scaled, interpolation=method), light)
        labels = cv2.resize(labels[across], scaled, interpolation=cv2.INTER_NEAREST_EXACT)
        dense = HMNET_TASKS[self._dataset.spec.task].dense_labels
        assert dense is not None
        maps = {dense.rendered: dense.zoomed(labels, scale / self._focal_px)}
        x, y = (whole - side - 2 * margin for whole, side in zip(scaled, size, strict=True))
        place = size[0] / 2, size[1] / 2
        anchor = (
            place[0] + margin + rng.randint(0, x),
            place[1] + margin + round(rng.triangular(0, y)),
        )
        motion = Motion.draw(rng, 280) if duration_s and rng.bernoulli(0.85) else Motion()
        no_objects = np.empty((0, 4)), np.empty(0, np.int64), np.empty(0)
        layer = Layer(np.asarray(brightness), None, *no_objects, anchor, place, motion, **maps)
        return Collage([layer], size, duration_s / 2)

    def _read_picture(self, number: int) -> tuple[NDArray[Any], NDArray[Any]]:
        picture = self._dataset.pictures[number]
        grey = cv2.cvtColor(picture.read()[0], cv2.COLOR_RGB2GRAY)
        return grey, picture.read_map(self._dataset.spec.task)
