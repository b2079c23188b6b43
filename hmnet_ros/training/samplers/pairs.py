"""Batches for a tracker: pairs of a template and a search crop, with the target's box."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hmnet_ros.common.rng import Rng
from hmnet_ros.datasets.tracking import MIN_PRESENT, read_dataset, usable_videos
from hmnet_ros.errors import RecordingError
from hmnet_ros.models.ceutrack import CEUTrack
from hmnet_ros.models.ceutrack.architecture import SEARCH, TEMPLATE
from hmnet_ros.models.ceutrack.crops import Box, Crop, clip_box
from hmnet_ros.training import distributed
from hmnet_ros.training.loading import Batch, Job
from hmnet_ros.training.losses.tracking import tracking_loss
from hmnet_ros.training.recipe import Recipe
from hmnet_ros.training.samplers.keyframes import (
    SCENE_S,
    Keyframe,
    scene_keyframes,
    video_keyframes,
)
from hmnet_ros.training.samplers.sources import scene_generator

_MINI_EPOCH_BATCHES = 25
_POOL_SIZE = 150
_PAIRS_PER_USE = 40
_SIDES = (6, 200)
"""The range of a template's width and height, in pixels."""
_MAX_ASPECT = 6
_WEIGHTS = (5, 2, 1)
"""How much generated cars, pedestrians and the far more numerous other things are favoured."""
_SHARE_ELSEWHERE, _SHARE_OTHER_SOURCE = 0.25, 0.06
"""The shares of pairs whose search crop misses the target, which teach the score to fall."""


class PhotometricAugmentation(NamedTuple):
    """The degradation that both crops of a pair get."""

    gain: float
    noise_std: float
    blur: tuple[float, float]
    """The length of the motion blur along x and y, in target sizes."""
    event_share: float
    mirrored: bool
    negative: bool

    @staticmethod
    def draw(rng: Rng) -> PhotometricAugmentation:
        dark, blur = rng.bernoulli(0.25), rng.bernoulli(0.2) * rng.uniform(0, 0.6)
        return PhotometricAugmentation(
            rng.log_uniform(0.01, 0.2) if dark else 1.0,
            rng.log_uniform(0.5, 5) * dark,
            (blur, rng.gauss(0, 0.3) * blur),
            1.0 if dark else rng.choice([1.0, 1.0, 1.0, rng.log_uniform(0.1, 1), 0.0]),
            rng.bernoulli(0.5),
            rng.bernoulli(0.15),
        )


class Source(NamedTuple):
    """The part of one scene or video from which pairs are drawn."""

    keyframes: list[Keyframe]
    templates: list[tuple[int, int]]
    """The keyframe and the object of each possible template, repeated by its weight."""


class PairSampler:
    """Draws from a dataset's videos, or else from generated scenes."""

    cache_size = 2 * _POOL_SIZE

    def __init__(self, recipe: Recipe, model: CEUTrack) -> None:
        self._recipe, self._model, self._rank = recipe, model, distributed.rank()
        self._batch = len(distributed.local_elements(recipe.optimisation.batch))
        self._arch = model.spec.architecture
        if folder := recipe.data.dataset:
            self._videos = usable_videos(read_dataset(Path(folder), self._arch.released))
        else:
            self._scenes = scene_generator(recipe.scenes)

    def mini_epoch(self, iteration: int, rng: Rng) -> list[Batch]:
        own = Rng(f"{rng.child_seed()} {self._rank}")
        oldest = int(iteration * self._batch / _PAIRS_PER_USE / self._recipe.data.replays)
        numbers = range(oldest, oldest + min(_POOL_SIZE, self._batch * 4))
        jobs = [Job(partial(self._source, number), number) for number in numbers]
        return [Batch(jobs, partial(self._loss, own))] * _MINI_EPOCH_BATCHES

    def _loss(self, rng: Rng, pool: list[Source]) -> dict[str, Tensor]:
        model, sources = self._model, [source for source in pool if source.templates]
        if not sources:
            raise RecordingError(f"no target has sides from {_SIDES[0]} to {_SIDES[1]} pixels")
        columns = zip(*(self._pair(sources, rng) for _ in range(self._batch)), strict=True)
        device = model.search_positions.device
        batch = [torch.from_numpy(np.stack(column)).to(device) for column in columns]
        maps = model(model.template(*batch[:2]), *batch[2:4])
        return tracking_loss(maps, *batch[4:])

    def _source(self, number: int) -> Source:
        rng = Rng(f"{self._recipe.optimisation.seed} {self._rank} {number}")
        if self._recipe.data.dataset:
            keyframes, weights = video_keyframes(rng.choice(self._videos), rng), [1]
        else:
            scene = self._scenes(rng.child_seed(), duration_s=SCENE_S, box_all=True)
            keyframes, weights = scene_keyframes(scene, rng), [_WEIGHTS[i] for i in scene.class_ids]
        templates = []
        for i, keyframe in enumerate(keyframes):
            sides = keyframe.boxes[:, 2:] - keyframe.boxes[:, :2]
            fits = ((sides >= _SIDES[0]) & (sides <= _SIDES[1])).all(1) & (keyframe.visible > 0.7)
            fits &= sides.max(1) <= _MAX_ASPECT * sides.min(1)
            templates += [(i, t) for t in np.flatnonzero(fits).tolist() for _ in range(weights[t])]
        return Source(keyframes, templates)

    def _pair(self, sources: list[Source], rng: Rng) -> tuple[NDArray[Any], ...]:
        keyframes, templates = rng.choice(sources)
        index, target = rng.choice(templates)
        first, augmentation = keyframes[index], PhotometricAugmentation.draw(rng)
        later = rng.choice(
            [keyframe for keyframe in keyframes if keyframe is not first] or keyframes
        )
        box, visible = later.boxes[target], later.visible[target]
        if MIN_PRESENT <= visible < 0.4 or (visible > 0 and min(box[2:] - box[:2]) < 4):
            later, box, visible = first, first.boxes[target], 1.0  # neither there nor gone
        around = box if visible >= MIN_PRESENT else first.boxes[target]
        if rng.bernoulli(_SHARE_ELSEWHERE):
            around = _elsewhere(first.boxes[target], later, rng)
        elif rng.bernoulli(_SHARE_OTHER_SOURCE):
            others, places = rng.choice(sources)
            if others is not keyframes:
                index, other = rng.choice(places)
                later, around, visible = others[index], others[index].boxes[other], 0.0

        template, search = (
            Crop(self._arch, _jittered(place, *spread, rng), crop, keyframe.sensor)
            for place, spread, crop, keyframe in (
                (first.boxes[target], (0.04, 0.03), TEMPLATE, first),
                (around, (0.2, rng.choice([0.3, 0.6, 1.2])), SEARCH, later),
            )
        )
        centre = 0.5 + ((box[:2] + box[2:]) / 2 - search.centre) / search.side
        target_box = np.concatenate([centre, (box[2:] - box[:2]) / search.side], dtype=np.float32)
        target_box[0] = 1 - target_box[0] if augmentation.mirrored else target_box[0]
        present = np.array(visible >= MIN_PRESENT and max(abs(centre - 0.5)) < 0.43)
        # A stream's first frame may have no events.
        first_augmentation = (
            augmentation._replace(event_share=0.0) if rng.bernoulli(0.1) else augmentation
        )
        return (
            *self._inputs(template, TEMPLATE, first, first_augmentation, rng),
            *self._inputs(search, SEARCH, later, augmentation, rng),
            target_box,
            present,
        )

    def _inputs(
        self,
        crop: Crop,
        factor: int,
        keyframe: Keyframe,
        augmentation: PhotometricAugmentation,
        rng: Rng,
    ) -> tuple[NDArray[Any], NDArray[Any]]:
        patch: NDArray[Any] = crop.patch(keyframe.frame.pixels).astype(np.float32)
        if augmentation.blur[0]:
            patch = np.atleast_3d(
                cv2.filter2D(patch, -1, _blur_kernel(augmentation.blur, len(patch) / factor))
            )
        if augmentation.negative:
            patch = patch.max() - patch
        if augmentation.noise_std:
            noise = np.random.default_rng(rng.child_seed()).standard_normal(patch.shape, "f")
            patch = (
                patch * augmentation.gain
                + 4
                + noise * augmentation.noise_std * min(len(patch) / crop.side, 0.8)
            )
        stride = round(1 / augmentation.event_share) if augmentation.event_share else 0
        voxels = crop.voxels(keyframe.events[::stride] if stride else keyframe.events[:0])
        pixels = crop.normalised(patch.clip(0, 255).astype(np.uint8))
        if augmentation.negative:
            voxels[3:] *= -1
        if augmentation.mirrored:
            voxels[0] = (1 - voxels[0]) * (voxels[2] > 0)
            return pixels[..., ::-1], voxels if self._arch.released else voxels[..., ::-1]
        return pixels, voxels


def _elsewhere(box: Box, keyframe: Keyframe, rng: Rng) -> Box:
    """Where a tracker looks after losing its target: the old place, the edge, or nearby."""
    sensor, centre = keyframe.sensor, (box[:2] + box[2:]) / 2
    half, way = (box[2:] - box[:2]) / 2, rng.choice(["was", "edge", "beside", "beside"])
    if way == "edge":
        axis = rng.randrange(2)
        centre[axis] = sensor[axis] * (centre[axis] > sensor[axis] / 2)
    elif way == "beside":
        turn, away = rng.around(np.pi), rng.uniform(4, 8) * half.prod() ** 0.5
        centre = np.clip(centre + away * np.array([np.cos(turn), np.sin(turn)]), 0, sensor)
    return clip_box(np.concatenate([centre - half, centre + half]), sensor)


def _jittered(box: Box, resize: float, shift: float, rng: Rng) -> Box:
    size = (box[2:] - box[:2]) * np.exp([rng.gauss(0, resize) for _ in range(2)])
    centre = (box[:2] + box[2:]) / 2 + [rng.around(shift * size.prod() ** 0.5) for _ in range(2)]
    return np.concatenate([centre - size / 2, centre + size / 2])


def _blur_kernel(blur: tuple[float, float], target_px: float) -> NDArray[Any]:
    """A kernel that blurs along a line."""
    x, y = (round(length * target_px / 2) for length in blur)
    kernel = np.zeros((2 * abs(y) + 1, 2 * x + 1), np.float32)
    cv2.line(kernel, (0, abs(y) - y), (2 * x, abs(y) + y), (1.0,))
    return kernel / kernel.sum()
