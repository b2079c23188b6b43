"""Seeded noise as a model's input, to warm it up and to compare one runtime with another."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np

from hmnet_ros.events import STEP_NS, Events, Frame
from hmnet_ros.models.hmnet.architecture import ModelSpec
from hmnet_ros.models.hmnet.inputs.stream import InputStream, StepInput
from hmnet_ros.models.hmnet.schedule import State

TOUR = (10, 14, 15, 17, 18, 20, 28, 32)
"""Steps that, in this order and with z3's usual delay, run every operator."""
REFERENCE_STEPS = range(24)
"""Enough for every operator's work to reach the output."""


def noise_inputs(
    spec: ModelSpec, size: tuple[int, int], state: State, steps: Iterable[int]
) -> Iterator[StepInput]:
    """Sets ``state`` to each of these steps, and yields its input. There is a frame each cycle."""
    rng, inputs = np.random.default_rng(0), InputStream(spec, size)
    for number, state.step in enumerate(steps):
        start_ns, end_ns, frame = number * STEP_NS, (number + 1) * STEP_NS, None
        if spec.uses_frames and state.takes_image:  # so faint that the events are read too
            frame = Frame(start_ns, rng.integers(16, size=size[::-1], dtype=np.uint8))
        events = Events.random(rng, 1000, (start_ns, end_ns), size)
        yield inputs.step(state, events, start_ns, end_ns, frame)
