"""Steps a batch of streams through an HMNet, with truncated back-propagation."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor

from hmnet_ros.events import STEP_NS, Events, Frame
from hmnet_ros.models.hmnet import Z3_DELAY_STEPS, HMNet, InputStream, batch_inputs
from hmnet_ros.training.losses.objectives import loss_terms
from hmnet_ros.training.recipe import Recipe


class Step(NamedTuple):
    """The window that starts at ``start_ns``, and any frame that z3 is to take next."""

    events: Events
    start_ns: int
    frame: Frame | None


class BatchElement(Protocol):
    sensor: tuple[int, int]

    def advance(self) -> Step:
        """The next step's input."""

    def truth(self) -> Any:
        """The label of the last step, or None."""


class TruncatedBptt:
    """State carries over from one segment to the next; gradients do not."""

    def __init__(self, model: HMNet, lanes: Sequence[BatchElement], recipe: Recipe) -> None:
        self._model, self._lanes, self._recipe = model, lanes, recipe
        self._device = next(model.parameters()).device
        arch, sensor = model.spec.architecture, lanes[0].sensor
        # The delay changes no result, but for the age of the surface that a MobileNet reads.
        self._grid, delay = arch.grid(*sensor), Z3_DELAY_STEPS if arch.pyramid else 0
        self._state = model.backbone.initial_state(len(lanes), self._grid, delay)
        self._inputs = [InputStream(model.spec, sensor) for _ in lanes]
        self._stale = False

    def step(self) -> None:
        steps = []
        for lane, inputs in zip(self._lanes, self._inputs, strict=True):
            events, start_ns, frame = lane.advance()
            steps.append(inputs.step(self._state, events, start_ns, start_ns + STEP_NS, frame))
        self._model.backbone.step(self._state, *batch_inputs(steps, self._grid, self._device))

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
