"""What an HMNet trains on without recordings: streams of generated scenes and moving pictures."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from statistics import fmean

from torch import Tensor

from hmnet_ros.common.rng import Rng
from hmnet_ros.datasets import PictureDataset
from hmnet_ros.events import SECOND, STEP_NS
from hmnet_ros.models.hmnet import CYCLE, HMNet
from hmnet_ros.simulation.filming import DAVIS346
from hmnet_ros.training.bptt import TruncatedBptt
from hmnet_ros.training.distributed import own_lanes
from hmnet_ros.training.recipe import Recipe
from hmnet_ros.training.samplers.collages import CollageGenerator
from hmnet_ros.training.samplers.synthetic_clips import CLIP_STEPS, SyntheticClip, SyntheticSequence

_WINDOWS = ((224, 112), (224, 112), (128, 208))
"""A near person is mostly outside a wide window, and would be ignored."""
_SEGMENT_STEPS = 2 * CYCLE
_BATCHES_A_ROUND = 3
"""Batches that take turns, so that consecutive optimiser steps see different scenes."""
_SEGMENTS_A_ROUND = (2, 3, 3, 3, 3, 3, 6)
_SCENES_A_LANE = 15
_MORE_PEOPLE = 3
"""Pedestrians are rarer than cars, and harder to learn, so detectors train on more of them."""


class SyntheticSampler:
    """Each round starts fresh streams, and follows them for some segments."""

    def __init__(self, recipe: Recipe, model: HMNet, dataset: PictureDataset | None = None) -> None:
        self._collages = CollageGenerator(dataset) if dataset else None
        self._recipe, self._model, self._lanes = recipe, model, own_lanes(recipe.batch)
        self._scenes = recipe.scenes(model.spec.lens)
        self._clip = lru_cache(4 * _SCENES_A_LANE * len(self._lanes))(self._film)

    def round(self, iteration: int, rng: Rng) -> Iterator[dict[str, Tensor]]:
        segments = rng.choice(_SEGMENTS_A_ROUND)
        batches = [
            self._segments(self._streams(iteration, rng), rng) for _ in range(_BATCHES_A_ROUND)
        ]
        return map(next, batches * segments)

    def _streams(self, iteration: int, rng: Rng) -> list[SyntheticSequence]:
        """This process's part of a batch. Each lane has a supply of scenes of its own."""
        recipe, seed = self._recipe, rng.child_seed()
        full_size = rng.bernoulli(recipe.full_size_share_at(iteration))
        lanes, oldest = self._lanes, int(iteration / fmean(_SEGMENTS_A_ROUND) / recipe.replays)
        window = None if full_size else rng.choice(_WINDOWS)
        oldest = oldest * _WINDOWS.count(window) // len(_WINDOWS) if window else oldest
        if full_size:  # each costs four windows
            lanes, oldest = lanes[::2], oldest // 2

        def stream(lane: int) -> SyntheticSequence:
            own = Rng(f"{seed} {lane}")
            clip = self._clip(lane, oldest + own.randrange(_SCENES_A_LANE), window)
            return SyntheticSequence(clip, self._model.spec, own, recipe.share_without_frames)

        return list(map(stream, lanes))

    def _film(self, lane: int, number: int, window: tuple[int, int] | None) -> SyntheticClip:
        rng = Rng(f"{self._recipe.seed} {lane} {number} {window}")
        if self._collages and not rng.bernoulli(self._recipe.generated_share):
            duration_s = CLIP_STEPS * STEP_NS / SECOND
            return SyntheticClip.of(
                self._collages.generate(rng, window or DAVIS346, duration_s), rng
            )
        people = _MORE_PEOPLE if self._recipe.task == "detection" else 1
        scene = self._scenes(rng.child_seed(), window=window, people=people)
        return SyntheticClip.of(scene, rng).in_classes(self._model.spec.classes)

    def _segments(self, streams: list[SyntheticSequence], rng: Rng) -> Iterator[dict[str, Tensor]]:
        unrolled = TruncatedBptt(self._model, streams, self._recipe)
        unrolled.step()  # so that a segment ends as z3's readout becomes visible
        early: set[int] = set()
        while True:
            judged = early | {rng.randint(10, 11), rng.randint(12, 15), _SEGMENT_STEPS - 1}
            yield unrolled.segment(_SEGMENT_STEPS, judged.__contains__)
            early = {rng.randint(3, 7)}
