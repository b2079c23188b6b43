"""What an HMNet trains on without recordings: streams of generated scenes and moving pictures."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from statistics import fmean

from torch import Tensor

from hmnet_ros.events import SECOND, STEP_NS
from hmnet_ros.models.hmnet import CYCLE, HMNet
from hmnet_ros.simulation.chance import Chance
from hmnet_ros.simulation.filming import DAVIS346
from hmnet_ros.training.clips import CLIP_STEPS, Clip, Stream
from hmnet_ros.training.collages import CollageGenerator
from hmnet_ros.training.datasets import PictureDataset
from hmnet_ros.training.processes import own_lanes
from hmnet_ros.training.recipe import Recipe
from hmnet_ros.training.unrolling import Unrolled

_WINDOWS = ((224, 112), (224, 112), (128, 208))
"""A near person is mostly outside a wide window, and would be ignored."""
_SEGMENT_STEPS = 2 * CYCLE
_BATCHES_A_ROUND = 3
"""Batches that take turns, so that consecutive optimiser steps see different scenes."""
_SEGMENTS_A_ROUND = (2, 3, 3, 3, 3, 3, 6)
_SCENES_A_LANE = 15
_MORE_PEOPLE = 3
"""Pedestrians are rarer than cars, and harder to learn, so detectors train on more of them."""


class Segments:
    """Each round starts fresh streams, and follows them for some segments."""

    def __init__(self, recipe: Recipe, model: HMNet, dataset: PictureDataset | None = None) -> None:
        self._collages = CollageGenerator(dataset) if dataset else None
        self._recipe, self._model, self._lanes = recipe, model, own_lanes(recipe.batch)
        self._scenes = recipe.scenes(model.spec.lens)
        self._clip = lru_cache(4 * _SCENES_A_LANE * len(self._lanes))(self._film)

    def round(self, iteration: int, chance: Chance) -> Iterator[dict[str, Tensor]]:
        segments = chance.choice(_SEGMENTS_A_ROUND)
        batches = [
            self._segments(self._streams(iteration, chance), chance)
            for _ in range(_BATCHES_A_ROUND)
        ]
        return map(next, batches * segments)

    def _streams(self, iteration: int, chance: Chance) -> list[Stream]:
        """This process's part of a batch. Each lane has a supply of scenes of its own."""
        recipe, seed = self._recipe, chance.child_seed()
        full_size = chance.happens(recipe.full_size_share_at(iteration))
        lanes, oldest = self._lanes, int(iteration / fmean(_SEGMENTS_A_ROUND) / recipe.replays)
        window = None if full_size else chance.choice(_WINDOWS)
        oldest = oldest * _WINDOWS.count(window) // len(_WINDOWS) if window else oldest
        if full_size:  # each costs four windows
            lanes, oldest = lanes[::2], oldest // 2

        def stream(lane: int) -> Stream:
            own = Chance(f"{seed} {lane}")
            clip = self._clip(lane, oldest + own.randrange(_SCENES_A_LANE), window)
            return Stream(clip, self._model.spec, own, recipe.share_without_frames)

        return list(map(stream, lanes))

    def _film(self, lane: int, number: int, window: tuple[int, int] | None) -> Clip:
        chance = Chance(f"{self._recipe.seed} {lane} {number} {window}")
        if self._collages and not chance.happens(self._recipe.generated_share):
            duration_s = CLIP_STEPS * STEP_NS / SECOND
            return Clip.of(self._collages.generate(chance, window or DAVIS346, duration_s), chance)
        people = _MORE_PEOPLE if self._recipe.task == "detection" else 1
        scene = self._scenes(chance.child_seed(), window=window, people=people)
        return Clip.of(scene, chance).in_classes(self._model.spec.classes)

    def _segments(self, streams: list[Stream], chance: Chance) -> Iterator[dict[str, Tensor]]:
        unrolled = Unrolled(self._model, streams, self._recipe)
        unrolled.step()  # so that a segment ends as z3's readout becomes visible
        early: set[int] = set()
        while True:
            judged = early | {chance.randint(10, 11), chance.randint(12, 15), _SEGMENT_STEPS - 1}
            yield unrolled.segment(_SEGMENT_STEPS, judged.__contains__)
            early = {chance.randint(3, 7)}
