"""What an HMNet trains on: streams, cut into segments for truncated back-propagation."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from statistics import fmean

import torch
from torch import Tensor

from hmnet_ros.inference.tuned.cpu import compile_attention
from hmnet_ros.models.hmnet import CYCLE, HMNet, Images, State, batch_tokens
from hmnet_ros.simulation.chance import Chance
from hmnet_ros.training.clips import Clip, Stream
from hmnet_ros.training.objectives import loss_terms, truth
from hmnet_ros.training.recipe import Recipe

_WINDOW = (224, 112)
_SEGMENT_STEPS = 2 * CYCLE
_BATCHES_A_ROUND = 3
"""Batches that take turns, so that consecutive optimiser steps see different scenes."""
_SEGMENTS_A_ROUND = (2, 3, 3, 3, 3, 3, 6)
_SCENES_IN_USE = 200
_MORE_PEOPLE = 3
"""Pedestrians are rarer than cars, and harder to learn, so detectors train on more of them."""


class Segments:
    """Each round starts fresh streams of generated scenes, and follows them for some segments."""

    def __init__(self, recipe: Recipe, model: HMNet, rank: int) -> None:
        self._recipe, self._model, self._rank = recipe, model, rank
        self._device = next(model.parameters()).device
        if self._device.type == "cpu":
            compile_attention(model)
        self._scenes = recipe.scenes()
        self._clip = lru_cache(2 * _SCENES_IN_USE)(self._film)

    def round(self, iteration: int, shared: Chance, own: Chance) -> Iterator[dict[str, Tensor]]:
        segments = shared.choice(_SEGMENTS_A_ROUND)
        torch.manual_seed(shared.child_seed() + self._rank)  # for dropout
        batches = [
            self._segments(self._streams(iteration, shared, own), own)
            for _ in range(_BATCHES_A_ROUND)
        ]
        return map(next, batches * segments)

    def _streams(self, iteration: int, shared: Chance, own: Chance) -> list[Stream]:
        """A batch. All processes agree on its size, so that none waits for another."""
        recipe = self._recipe
        full_size = shared.happens(2 * recipe.full_size_share * iteration / recipe.iterations)
        streams_so_far = iteration * recipe.batch / fmean(_SEGMENTS_A_ROUND)
        lanes, oldest, in_use = recipe.batch, int(streams_so_far / recipe.replays), _SCENES_IN_USE
        if full_size:  # each costs four windows
            lanes, oldest, in_use = max(2, lanes // 2), oldest // 4, in_use // 3
        numbers = own.sample(range(oldest, oldest + max(in_use, lanes)), lanes)
        return [Stream(self._clip(number, full_size), self._model.spec, own) for number in numbers]

    def _film(self, number: int, full_size: bool) -> Clip:
        chance = Chance(f"{self._recipe.seed} {self._rank} {number} {full_size}")
        window = None if full_size else _WINDOW
        people = _MORE_PEOPLE if self._recipe.task == "detection" else 1
        scene = self._scenes(chance.child_seed(), window=window, people=people)
        return Clip.of(scene, chance)

    def _segments(self, streams: list[Stream], chance: Chance) -> Iterator[dict[str, Tensor]]:
        """The loss of each further segment. State carries over between them; gradients do not."""
        backbone, arch = self._model.backbone, self._model.spec.architecture
        grid = arch.grid(*streams[0].sensor)
        state = backbone.initial_state(len(streams), grid)
        self._step(state, streams)  # so that a segment ends as z3's readout becomes visible
        while True:
            labelled = {chance.randint(9, 12), chance.randint(13, 16), _SEGMENT_STEPS}
            if state.step > 1:
                labelled.add(chance.randint(4, 8))
            readouts, labels = [], []
            for step in range(1, _SEGMENT_STEPS + 1):
                self._step(state, streams)
                if step in labelled:
                    readouts.append(backbone.readouts(state))
                    labels += [truth(stream, self._model.spec) for stream in streams]
            batches = [torch.cat(level) for level in zip(*readouts, strict=True)]
            yield loss_terms(self._model, batches, labels, self._recipe.class_balance)
            state.detach()
            state.table = backbone.event_write.table()

    def _step(self, state: State, streams: list[Stream]) -> None:
        steps = [stream.advance() for stream in streams]
        frames = {lane: step.image for lane, step in enumerate(steps) if step.image is not None}
        images = None
        if frames:
            pixels = torch.stack(list(frames.values())).to(self._device)
            images = Images(pixels, torch.tensor(list(frames), device=self._device))
        _, rows, columns, _ = state.z[0].shape
        events = batch_tokens([step.tokens for step in steps], rows * columns, self._device)
        self._model.backbone.step(state, events, images)
