"""Batches of simulated event streams, from generated scenes or from pictures set in motion."""

from __future__ import annotations

from functools import partial
from statistics import fmean

from hmnet_ros.common.rng import Rng
from hmnet_ros.datasets import PictureDataset
from hmnet_ros.events import SECOND, STEP_NS
from hmnet_ros.models.hmnet import CYCLE, HMNet
from hmnet_ros.simulation.filming import DAVIS346
from hmnet_ros.training.bptt import TruncatedBptt
from hmnet_ros.training.distributed import local_elements
from hmnet_ros.training.loading import Batch, Job
from hmnet_ros.training.recipe import Recipe
from hmnet_ros.training.samplers.sources import picture_generator, scene_generator
from hmnet_ros.training.samplers.synthetic_clips import CLIP_STEPS, SyntheticClip, SyntheticSequence
from hmnet_ros.training.tasks import HMNET_TASKS

_CROPS = ((224, 112), (224, 112), (128, 208))
"""The upright one is for near people, who are cut off in a wide crop and would be ignored."""
_SEGMENT_STEPS = 2 * CYCLE
_INTERLEAVED_BATCHES = 3
"""They take turns, so that consecutive optimiser steps see different scenes."""
_SEGMENT_COUNTS = (2, 3, 3, 3, 3, 3, 6)
_POOL_SIZE = 15
"""Each batch element draws from this many clips of its own, which are replaced one by one."""


class SyntheticSampler:
    """A mini-epoch starts fresh streams, and follows them for some segments."""

    def __init__(self, recipe: Recipe, model: HMNet, dataset: PictureDataset | None = None) -> None:
        self._collages = picture_generator(dataset, model.spec)
        self._recipe, self._model = recipe, model
        self._elements = local_elements(recipe.optimisation.batch)
        self._scenes = scene_generator(recipe.scenes, model.spec.lens > 0)
        self.cache_size = 4 * _POOL_SIZE * len(self._elements)

    def mini_epoch(self, iteration: int, rng: Rng) -> list[Batch]:
        segments, batches = rng.choice(_SEGMENT_COUNTS), []
        interleaved = [self._streams(iteration, rng) for _ in range(_INTERLEAVED_BATCHES)]
        for segment in range(segments):
            for bptt in interleaved:
                early = {rng.randint(3, 7)} if segment else set()  # at first the memories are empty
                late = {rng.randint(10, 11), rng.randint(12, 15), _SEGMENT_STEPS - 1}
                batches.append(bptt.next_segment(early | late))
        return batches

    def _streams(self, iteration: int, rng: Rng) -> TruncatedBptt:
        """This process's part of one batch."""
        recipe, seed, elements = self._recipe, rng.child_seed(), self._elements
        oldest = int(iteration / fmean(_SEGMENT_COUNTS) / recipe.data.replays)
        if rng.bernoulli(recipe.full_size_share_at(iteration)):  # each costs as much as four crops
            crop, elements, oldest = None, elements[::2], oldest // 2
        else:
            crop = rng.choice(_CROPS)
            oldest = oldest * _CROPS.count(crop) // len(_CROPS)
        rngs = [Rng(f"{seed} {element}") for element in elements]
        keys = [
            (element, oldest + own.randrange(_POOL_SIZE), crop)
            for element, own in zip(elements, rngs, strict=True)
        ]

        def play(clips: list[SyntheticClip]) -> list[SyntheticSequence]:
            return [
                SyntheticSequence(clip, self._model.spec, own, recipe.data.share_without_frames)
                for clip, own in zip(clips, rngs, strict=True)
            ]

        jobs = [Job(partial(self._simulate, *key), key) for key in keys]
        # With one step of lead-in, a segment ends just as z3's readout becomes visible.
        return TruncatedBptt(self._model, recipe.loss, jobs, play, _SEGMENT_STEPS, lead_in_steps=1)

    def _simulate(self, element: int, number: int, crop: tuple[int, int] | None) -> SyntheticClip:
        rng = Rng(f"{self._recipe.optimisation.seed} {element} {number} {crop}")
        if self._collages and not rng.bernoulli(self._recipe.data.generated_share):
            collage = self._collages.generate(rng, crop or DAVIS346, CLIP_STEPS * STEP_NS / SECOND)
            return SyntheticClip.of(collage, rng)
        spec = self._model.spec
        people = HMNET_TASKS[spec.task].people_factor
        scene = self._scenes(rng.child_seed(), window=crop, people=people)
        return SyntheticClip.of(scene, rng).for_model(spec, scene)
