"""What an engine asks of a back end, and the check that a back end computes the right thing."""

from __future__ import annotations

from collections.abc import Container, Mapping
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from hmnet_ros.errors import ModelError
from hmnet_ros.models.ceutrack import TrackerSpec
from hmnet_ros.models.hmnet import ModelSpec, State
from hmnet_ros.models.hmnet.inputs.noise import TOUR, noise_inputs
from hmnet_ros.models.hmnet.inputs.stream import StepInput
from hmnet_ros.models.specs import TOLERANCE

Floats = NDArray[np.float32]


class Network(Protocol):
    """An HMNet that is ready for one size of input."""

    specs: dict[str, ModelSpec]
    size: tuple[int, int]
    device: str

    def initial_state(self) -> State: ...

    def step(self, state: State, step: StepInput, idle: Container[str] = ()) -> None:
        """``idle`` are the tasks whose heads will probably not be asked for soon."""

    def head(self, state: State, task: str) -> Floats: ...


class TrackerNetwork(Protocol):
    """A CEUTrack. All arrays are batches of one."""

    spec: TrackerSpec
    device: str

    def template(self, patch: Floats, voxels: Floats) -> Any: ...

    def search(self, template: Any, patch: Floats, voxels: Floats) -> Floats: ...


def warm_up(network: Network) -> dict[str, Floats]:
    """Each head's output for seeded noise. Afterwards, no operator is left to compile."""
    state, (spec, *_) = network.initial_state(), network.specs.values()
    for step in noise_inputs(spec, network.size, state, TOUR):
        network.step(state, step)
    return {task: network.head(state, task) for task in network.specs}


def maps_of(network: TrackerNetwork, crops: Mapping[str, Floats]) -> dict[str, Floats]:
    template = network.template(crops["template_patch"], crops["template_voxels"])
    return {"maps": network.search(template, crops["search_patch"], crops["search_voxels"])}


def check_agreement(
    ours: Mapping[str, Floats], expected: Mapping[str, Floats], device: str, remedy: str
) -> None:
    """Raises :class:`ModelError` unless the outputs differ by no more than half precision does."""
    for name, raw in ours.items():
        wanted = expected[name]
        error = np.sqrt(np.square(raw - wanted).mean()) / max(wanted.std(), 1e-3)
        if not error <= TOLERANCE:
            raise ModelError(
                f"on {device}, the output for {name} is off by {error:.0%} of the reference's "
                f"spread: {remedy}"
            )
