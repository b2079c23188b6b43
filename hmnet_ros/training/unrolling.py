"""Steps a batch of streams through an HMNet, with truncated back-propagation."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hmnet_ros.models.hmnet import HMNet, Images, batch_tokens
from hmnet_ros.training.objectives import loss_terms
from hmnet_ros.training.recipe import Recipe


class Step(NamedTuple):
    tokens: tuple[NDArray[np.int32], NDArray[np.int32]]
    image: Tensor | None


class Lane(Protocol):
    sensor: tuple[int, int]

    def advance(self) -> Step:
        """The next step's input."""

    def truth(self) -> Any:
        """The label of the last step, or None."""


class Unrolled:
    """State carries over from one segment to the next; gradients do not."""

    def __init__(self, model: HMNet, lanes: Sequence[Lane], recipe: Recipe) -> None:
        self._model, self._lanes, self._recipe = model, lanes, recipe
        self._device = next(model.parameters()).device
        grid = model.spec.architecture.grid(*lanes[0].sensor)
        self._state = model.backbone.initial_state(len(lanes), grid)
        self._stale = False

    def step(self) -> None:
        steps = [lane.advance() for lane in self._lanes]
        frames = {lane: step.image for lane, step in enumerate(steps) if step.image is not None}
        images = None
        if frames:
            pixels = torch.stack(list(frames.values())).to(self._device)
            images = Images(pixels, torch.tensor(list(frames), device=self._device))
        _, rows, columns, _ = self._state.z[0].shape
        events = batch_tokens([step.tokens for step in steps], rows * columns, self._device)
        self._model.backbone.step(self._state, events, images)

    def segment(self, steps: int, judged: Callable[[int], bool]) -> dict[str, Tensor]:
        """The loss of the labelled steps that are ``judged``, by their number in the segment."""
        backbone, readouts, labels = self._model.backbone, [], []
        if self._stale:
            self._state.detach()
            self._state.table = backbone.event_write.table()
        self._stale = True
        for number in range(steps):
            self.step()
            truths = [lane.truth() for lane in self._lanes] if judged(number) else []
            if labelled := [i for i, truth in enumerate(truths) if truth is not None]:
                readouts.append([level[labelled] for level in backbone.readouts(self._state)])
                labels += [truths[i] for i in labelled]
        batches = [torch.cat(level) for level in zip(*readouts, strict=True)]
        return loss_terms(self._model, batches, labels, self._lanes[0].sensor, self._recipe)
