"""Truncated back-propagation through time, for a batch of streams through an HMNet."""

from __future__ import annotations

from collections.abc import Callable, Container, Sequence
from functools import partial
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor

from hmnet_ros.events import STEP_NS, Events, Frame
from hmnet_ros.models.hmnet import CYCLE, Z3_DELAY_STEPS, HMNet, InputStream, batch_inputs
from hmnet_ros.training.loading import Batch, Job
from hmnet_ros.training.losses.objectives import head_terms
from hmnet_ros.training.settings import LossSettings
from hmnet_ros.training.tasks import HMNET_TASKS


def z3_is_due(step: int) -> bool:
    """Whether z3 chooses its next frame at the end of this step, counted from 0."""
    return step % CYCLE == 1


class Step(NamedTuple):
    """The window that starts at ``start_ns``, and the frame for z3 if it is due for one."""

    events: Events
    start_ns: int
    frame: Frame | None


class BatchElement(Protocol):
    """One labelled stream."""

    sensor: tuple[int, int]

    def advance(self) -> Step:
        """The next step's input."""

    def label(self) -> Any:
        """The label of the last step, or None."""


class TruncatedBptt:
    """Runs streams one segment at a time. The state carries over, but gradients do not.

    Args:
        model: The model in training.
        settings: Those of its loss.
        jobs: One for each stream, which loads its data.
        open_streams: Makes the streams from the jobs' results.
        segment_steps: The length of a segment.
        lead_in_steps: Extra steps before the first segment.
    """

    def __init__(
        self,
        model: HMNet,
        settings: LossSettings,
        jobs: Sequence[Job],
        open_streams: Callable[[list[Any]], Sequence[BatchElement]],
        segment_steps: int,
        lead_in_steps: int = 0,
    ) -> None:
        self._model, self._settings = model, settings
        self._jobs, self._open_streams = jobs, open_streams
        self._segment_steps, self._lead_in_steps = segment_steps, lead_in_steps

    def next_segment(self, supervised: Container[int]) -> Batch:
        """Plan a segment whose loss is taken at the ``supervised`` steps, counted within it."""
        jobs, self._jobs = self._jobs, ()
        return Batch(jobs, partial(self._loss, supervised))

    def _loss(self, supervised: Container[int], loaded: list[Any]) -> dict[str, Tensor]:
        model, readouts, labels = self._model, [], []
        if loaded:  # only the first segment has jobs
            self._start(self._open_streams(loaded))
        else:
            self._state.detach()
            self._state.table = model.backbone.event_write.table()  # the weights have changed
        for number in range(self._segment_steps):
            self._step()
            found = [stream.label() for stream in self._streams] if number in supervised else []
            if labelled := [i for i, label in enumerate(found) if label is not None]:
                readouts.append(
                    [
                        level[labelled]
                        for level in model.backbone.readouts(self._state, model.spec.task)
                    ]
                )
                labels += [found[i] for i in labelled]
        levels = [torch.cat(level) for level in zip(*readouts, strict=True)]
        objective, sensor = HMNET_TASKS[model.spec.task].objective, self._streams[0].sensor
        return head_terms(objective, model, levels, labels, sensor, self._settings)

    def _start(self, streams: Sequence[BatchElement]) -> None:
        spec, sensor = self._model.spec, streams[0].sensor
        self._streams, self._device = streams, next(self._model.parameters()).device
        self._grid = spec.architecture.grid(*sensor)
        # z3's delay matters only to the mobile variant, whose encoder reads an event surface.
        delay = Z3_DELAY_STEPS if spec.architecture.pyramid else 0
        self._state = self._model.backbone.initial_state(len(streams), self._grid, delay)
        self._inputs = [InputStream(spec, sensor) for _ in streams]
        for _ in range(self._lead_in_steps):
            self._step()

    def _step(self) -> None:
        steps = []
        for stream, inputs in zip(self._streams, self._inputs, strict=True):
            events, start_ns, frame = stream.advance()
            steps.append(inputs.step(self._state, events, start_ns, start_ns + STEP_NS, frame))
        self._model.backbone.step(self._state, *batch_inputs(steps, self._grid, self._device))
