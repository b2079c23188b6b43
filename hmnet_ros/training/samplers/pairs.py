"""What a tracker trains on: a template, a search crop, and where the one lies in the other."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hmnet_ros.common.rng import Rng
from hmnet_ros.datasets.tracking import read_dataset, usable_videos
from hmnet_ros.datasets.tracking_videos import MIN_PRESENT
from hmnet_ros.errors import RecordingError
from hmnet_ros.models.ceutrack import CEUTrack
from hmnet_ros.models.ceutrack.architecture import SEARCH, TEMPLATE
from hmnet_ros.models.ceutrack.crops import Box, Crop, clip_box
from hmnet_ros.training import distributed
from hmnet_ros.training.losses.tracking import tracking_loss
from hmnet_ros.training.recipe import Recipe
from hmnet_ros.training.samplers.reels import SCENE_S, Still, scene_reel, video_reel

_BATCHES_A_ROUND = 25
_REELS_IN_USE = 150
_PAIRS_A_USE = 40
_SIDES = (6, 200)
"""Of a target."""
_MAX_SLENDER = 6
_WEIGHTS = (5, 2, 1)
"""Of generated cars, pedestrians and other things, which are the most numerous."""
_SHARE_ELSEWHERE, _SHARE_OTHER_REEL = 0.25, 0.06
"""Of the pairs: the search crop is not around the target, so that the score learns to fall."""


class PhotometricAugmentation(NamedTuple):
    """How both crops of a pair are made worse."""

    light: float
    grain: float
    smear: tuple[float, float]
    """In target sizes."""
    event_share: float
    mirrored: bool
    negative: bool

    @staticmethod
    def draw(rng: Rng) -> PhotometricAugmentation:
        dark, smear = rng.bernoulli(0.25), rng.bernoulli(0.2) * rng.uniform(0, 0.6)
        return PhotometricAugmentation(
            rng.log_uniform(0.01, 0.2) if dark else 1.0,
            rng.log_uniform(0.5, 5) * dark,
            (smear, rng.gauss(0, 0.3) * smear),
            1.0 if dark else rng.choice([1.0, 1.0, 1.0, rng.log_uniform(0.1, 1), 0.0]),
            rng.bernoulli(0.5),
            rng.bernoulli(0.15),
        )


class PairSampler:
    """Draws from a dataset's videos, or else from generated scenes."""

    def __init__(self, recipe: Recipe, model: CEUTrack) -> None:
        self._recipe, self._model, self._rank = recipe, model, distributed.rank()
        self._batch = len(distributed.own_lanes(recipe.batch))
        self._arch = model.spec.architecture
        if recipe.dataset:
            self._videos = usable_videos(read_dataset(Path(recipe.dataset), self._arch.released))
        else:
            self._scenes = recipe.scenes()
        self._reel = lru_cache(2 * _REELS_IN_USE)(self._make_reel)

    def round(self, iteration: int, rng: Rng) -> Iterator[dict[str, Tensor]]:
        own = Rng(f"{rng.child_seed()} {self._rank}")
        recipe, model = self._recipe, self._model
        oldest = int(iteration * self._batch / _PAIRS_A_USE / recipe.replays)
        numbers = range(oldest, oldest + min(_REELS_IN_USE, self._batch * 4))
        reels = [reel for reel in map(self._reel, numbers) if reel[1]]
        if not reels:
            raise RecordingError(f"no target has sides from {_SIDES[0]} to {_SIDES[1]} pixels")
        for _ in range(_BATCHES_A_ROUND):
            columns = zip(*(self._pair(reels, own) for _ in range(self._batch)), strict=True)
            device = model.search_positions.device
            batch = [torch.from_numpy(np.stack(column)).to(device) for column in columns]
            maps = model(model.template(*batch[:2]), *batch[2:4])
            yield tracking_loss(maps, *batch[4:])

    def _make_reel(self, number: int) -> tuple[list[Still], list[tuple[int, int]]]:
        """The stills, and each still and object that can serve as a template."""
        recipe, rng = self._recipe, Rng(f"{self._recipe.seed} {self._rank} {number}")
        if recipe.dataset:
            stills, weights = video_reel(rng.choice(self._videos), rng), [1]
        else:
            scene = self._scenes(rng.child_seed(), duration_s=SCENE_S, box_all=True)
            stills, weights = scene_reel(scene, rng), [_WEIGHTS[i] for i in scene.class_ids]
        templates = []
        for i, still in enumerate(stills):
            sides = still.boxes[:, 2:] - still.boxes[:, :2]
            fits = ((sides >= _SIDES[0]) & (sides <= _SIDES[1])).all(1) & (still.visible > 0.7)
            fits &= sides.max(1) <= _MAX_SLENDER * sides.min(1)
            templates += [(i, t) for t in np.flatnonzero(fits).tolist() for _ in range(weights[t])]
        return stills, templates

    def _pair(self, reels: list[Any], rng: Rng) -> tuple[NDArray[Any], ...]:
        stills, templates = rng.choice(reels)
        index, target = rng.choice(templates)
        first, look = stills[index], PhotometricAugmentation.draw(rng)
        later = rng.choice([still for still in stills if still is not first] or stills)
        box, visible = later.boxes[target], later.visible[target]
        if MIN_PRESENT <= visible < 0.4 or (visible > 0 and min(box[2:] - box[:2]) < 4):
            later, box, visible = first, first.boxes[target], 1.0  # neither there nor gone
        around = box if visible >= MIN_PRESENT else first.boxes[target]
        if rng.bernoulli(_SHARE_ELSEWHERE):
            around = _elsewhere(first.boxes[target], later, rng)
        elif rng.bernoulli(_SHARE_OTHER_REEL):
            others, places = rng.choice(reels)
            if others is not stills:
                index, other = rng.choice(places)
                later, around, visible = others[index], others[index].boxes[other], 0.0

        template, search = (
            Crop(self._arch, _jittered(place, *spread, rng), crop, still.frame.pixels.shape[1::-1])
            for place, spread, crop, still in (
                (first.boxes[target], (0.04, 0.03), TEMPLATE, first),
                (around, (0.2, rng.choice([0.3, 0.6, 1.2])), SEARCH, later),
            )
        )
        centre = 0.5 + ((box[:2] + box[2:]) / 2 - search.centre) / search.side
        truth = np.concatenate([centre, (box[2:] - box[:2]) / search.side], dtype=np.float32)
        truth[0] = 1 - truth[0] if look.mirrored else truth[0]
        present = np.array(visible >= MIN_PRESENT and max(abs(centre - 0.5)) < 0.43)
        # A stream's first frame may have no events.
        first_look = look._replace(event_share=0.0) if rng.bernoulli(0.1) else look
        return (
            *self._inputs(template, TEMPLATE, first, first_look, rng),
            *self._inputs(search, SEARCH, later, look, rng),
            truth,
            present,
        )

    def _inputs(
        self, crop: Crop, factor: int, still: Still, look: PhotometricAugmentation, rng: Rng
    ) -> tuple[NDArray[Any], NDArray[Any]]:
        patch: NDArray[Any] = crop.patch(still.frame.pixels).astype(np.float32)
        if look.smear[0]:
            patch = np.atleast_3d(cv2.filter2D(patch, -1, _streak(look.smear, len(patch) / factor)))
        if look.negative:
            patch = patch.max() - patch
        if look.grain:
            noise = np.random.default_rng(rng.child_seed()).standard_normal(patch.shape, "f")
            patch = patch * look.light + 4 + noise * look.grain * min(len(patch) / crop.side, 0.8)
        stride = round(1 / look.event_share) if look.event_share else 0
        voxels = crop.voxels(still.events[::stride] if stride else still.events[:0])
        pixels = crop.normalised(patch.clip(0, 255).astype(np.uint8))
        if look.negative:
            voxels[3:] *= -1
        if look.mirrored:
            voxels[0] = (1 - voxels[0]) * (voxels[2] > 0)
            return pixels[..., ::-1], voxels if self._arch.released else voxels[..., ::-1]
        return pixels, voxels


def _elsewhere(box: Box, still: Still, rng: Rng) -> Box:
    """Where the target was, the nearest edge, or a place beside it: what a tracker is left with."""
    sensor, centre = still.frame.pixels.shape[1::-1], (box[:2] + box[2:]) / 2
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


def _streak(smear: tuple[float, float], target_px: float) -> NDArray[Any]:
    """A kernel that blurs along a line."""
    x, y = (round(length * target_px / 2) for length in smear)
    kernel = np.zeros((2 * abs(y) + 1, 2 * x + 1), np.float32)
    cv2.line(kernel, (0, abs(y) - y), (2 * x, abs(y) + y), (1.0,))
    return kernel / kernel.sum()
