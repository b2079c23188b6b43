"""Batches of single generated frames, which train a segmenter's frame detail branch cheaply."""

from __future__ import annotations

from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hmnet_ros.common.rng import Rng
from hmnet_ros.models.hmnet import HMNet
from hmnet_ros.simulation.sensor import Exposure, SensorParams
from hmnet_ros.training.distributed import local_elements
from hmnet_ros.training.loading import Batch, Job
from hmnet_ros.training.losses.objectives import still_terms
from hmnet_ros.training.recipe import Recipe
from hmnet_ros.training.samplers.sources import scene_generator
from hmnet_ros.training.samplers.synthetic_clips import subsampled

_WHOLE, _BAND = (336, 256), (336, 128)
"""Crops of whole cells. A band about the horizon holds nearly all that is hard."""
_MINI_EPOCH_BATCHES = 20
_POOL_SIZE = 60
"""Each batch element draws from this many scenes of its own, which are replaced one by one."""

Render = tuple[NDArray[np.float32], NDArray[np.uint8]]
"""A scene's brightness and its class mask."""


class StillSampler:
    """Crops, mirrors and exposes a rendered scene anew each time that it is drawn."""

    def __init__(self, recipe: Recipe, model: HMNet) -> None:
        self._recipe, self._model = recipe, model
        self._elements = local_elements(recipe.optimisation.batch)
        self._scenes = scene_generator(recipe.scenes)
        self.cache_size = 2 * _POOL_SIZE * len(self._elements)

    def mini_epoch(self, iteration: int, rng: Rng) -> list[Batch]:
        return [self._batch(iteration + i, rng) for i in range(_MINI_EPOCH_BATCHES)]

    def _batch(self, iteration: int, rng: Rng) -> Batch:
        size = _WHOLE if rng.bernoulli(self._recipe.full_size_share_at(iteration)) else _BAND
        seed, oldest = rng.child_seed(), int(iteration / self._recipe.data.replays)
        rngs = {element: Rng(f"{seed} {element}") for element in self._elements}
        keys = [(element, oldest + own.randrange(_POOL_SIZE)) for element, own in rngs.items()]
        jobs = [Job(partial(self._render, *key), key) for key in keys]
        return Batch(jobs, partial(self._loss, size, [*rngs.values()]))

    def _loss(
        self, size: tuple[int, int], rngs: list[Rng], renders: list[Render]
    ) -> dict[str, Tensor]:
        frames, labels = zip(*map(partial(self._sample, size), renders, rngs), strict=True)
        device = next(self._model.parameters()).device
        pixels, maps = torch.stack(frames), torch.from_numpy(np.stack(labels))
        return still_terms(self._model, pixels.to(device), maps.to(device), self._recipe.loss)

    def _sample(
        self, size: tuple[int, int], render: Render, rng: Rng
    ) -> tuple[Tensor, NDArray[np.uint8]]:
        brightness, surfaces = render
        (width, height), (rows, columns) = size, surfaces.shape
        x, y = rng.randint(0, columns - width), round(rng.triangular(0, rows - height))
        crop, across = np.s_[y : y + height, x : x + width], np.s_[:, :: rng.sign()]
        pixels = Exposure(rng, brightness).develop(brightness[crop][across])
        prepared = torch.from_numpy(self._model.spec.prepare_frame(pixels, *size))
        return prepared, subsampled(surfaces[crop][across])

    def _render(self, element: int, number: int) -> Render:
        rng = Rng(f"still {self._recipe.optimisation.seed} {element} {number}")
        view = self._scenes(rng.child_seed()).render(rng.uniform(0, 0.3))
        return SensorParams.draw(rng).focus(view.brightness), view.surfaces
