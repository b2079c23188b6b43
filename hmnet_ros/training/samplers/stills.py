"""What a segmenter's frame detail trains on: single frames, at a fraction of a stream's cost."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hmnet_ros.common.rng import Rng
from hmnet_ros.models.hmnet import HMNet
from hmnet_ros.simulation.sensor import Exposure, SensorParams
from hmnet_ros.training.distributed import own_lanes
from hmnet_ros.training.losses.objectives import still_terms
from hmnet_ros.training.recipe import Recipe
from hmnet_ros.training.samplers.synthetic_clips import thinned

_WHOLE, _BAND = (336, 256), (336, 128)
"""Crops of whole cells. A band about the horizon holds nearly all that is hard."""
_BATCHES_A_ROUND = 20
_SCENES_A_LANE = 60


class StillSampler:
    """Each lane has a supply of scenes of its own, which it crops, mirrors and exposes anew."""

    def __init__(self, recipe: Recipe, model: HMNet) -> None:
        self._recipe, self._model, self._lanes = recipe, model, own_lanes(recipe.batch)
        self._device, self._scenes = next(model.parameters()).device, recipe.scenes(model.spec.lens)
        self._still = lru_cache(2 * _SCENES_A_LANE * len(self._lanes))(self._render)

    def round(self, iteration: int, rng: Rng) -> Iterator[dict[str, Tensor]]:
        recipe = self._recipe
        for number in range(iteration, iteration + _BATCHES_A_ROUND):
            size = _WHOLE if rng.bernoulli(recipe.full_size_share_at(number)) else _BAND
            seed, oldest = rng.child_seed(), int(number / recipe.replays)
            samples = (self._sample(n, oldest, size, Rng(f"{seed} {n}")) for n in self._lanes)
            frames, labels = zip(*samples, strict=True)
            pixels, maps = torch.stack(frames), torch.from_numpy(np.stack(labels))
            yield still_terms(self._model, pixels.to(self._device), maps.to(self._device), recipe)

    def _sample(
        self, lane: int, oldest: int, size: tuple[int, int], rng: Rng
    ) -> tuple[Tensor, NDArray[np.uint8]]:
        brightness, surfaces = self._still(lane, oldest + rng.randrange(_SCENES_A_LANE))
        (width, height), (rows, columns) = size, surfaces.shape
        x, y = rng.randint(0, columns - width), round(rng.triangular(0, rows - height))
        crop, across = np.s_[y : y + height, x : x + width], np.s_[:, :: rng.sign()]
        pixels = Exposure(rng, brightness).develop(brightness[crop][across])
        return self._model.spec.prepare_frame(pixels, *size), thinned(surfaces[crop][across])

    def _render(self, lane: int, number: int) -> tuple[NDArray[np.float32], NDArray[np.uint8]]:
        rng = Rng(f"still {self._recipe.seed} {lane} {number}")
        view = self._scenes(rng.child_seed()).render(rng.uniform(0, 0.3))
        return SensorParams.draw(rng).focus(view.brightness), view.surfaces
