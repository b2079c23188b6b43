"""The hierarchy of memories, as torch modules that the schedule calls."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from hmnet_ros.models.hmnet import operations
from hmnet_ros.models.hmnet.architecture import Architecture, coarser
from hmnet_ros.models.hmnet.encoder import ImageEncoder
from hmnet_ros.models.hmnet.esca import EventTokens, EventWrite, batch_tokens
from hmnet_ros.models.hmnet.inputs.stream import StepInput
from hmnet_ros.models.hmnet.layers import FeedForward, channels_first, channels_last, parameter
from hmnet_ros.models.hmnet.schedule import EVENT_WRITE, Call, State, head_calls, schedule


class Images(NamedTuple):
    """Normalised frames, (count, height, width, channels), and which streams they belong to."""

    pixels: Tensor
    batch_indices: Tensor | None = None
    """None where every stream of the batch has one."""
    surfaces: Tensor | None = None
    """For a MobileNet, the event surface of each frame's time."""


class _OfSome(NamedTuple):
    """A tensor that only some streams of the batch have."""

    tensor: Tensor
    batch_indices: Tensor

    def detach(self) -> _OfSome:
        return self._replace(tensor=self.tensor.detach())


class Memory(nn.Module):
    """The weights of one level."""

    def __init__(self, arch: Architecture, level: int) -> None:
        super().__init__()
        channels = arch.channels[level]
        self.initial = parameter(1, *coarser(arch.initial_grid, level), channels)
        self.update = operations.Update(channels, arch.blocks[level], arch.group_width)
        self.readout = operations.readout(channels, arch.readout)
        if level > 0:
            self.up_write = operations.up_write(arch.channels[level - 1], channels, arch)
            self.message = operations.TopDownMessage(arch.channels[level - 1], channels, arch)
        if level < arch.levels - 1:
            self.down_write = FeedForward(channels, arch.ffn_ratio)

    def initial_state(self, batch: int, grid: tuple[int, int]) -> Tensor:
        z = F.interpolate(channels_first(self.initial), grid, mode="bilinear", align_corners=False)
        return channels_last(z).repeat(batch, 1, 1, 1)


class Backbone(nn.Module):
    """Steps a :class:`State` by the schedule."""

    def __init__(self, arch: Architecture, details: Mapping[str, nn.Module]) -> None:
        """``details`` make what each task's head reads of a frame, or of a MobileNet's features."""
        super().__init__()
        self.encoder = ImageEncoder(arch.pyramid) if arch.pyramid else None
        self.event_write = EventWrite(arch)
        self.image_write = operations.image_write(arch) if arch.image_channels else None
        self.details = nn.ModuleDict(details)
        self.architecture = arch
        self.levels = [Memory(arch, level) for level in range(arch.levels)]
        self.memories = nn.ModuleList(self.levels)

    def initial_tensors(self, batch: int, grid: tuple[int, int]) -> dict[str, Tensor]:
        tensors = {
            f"z{level + 1}": memory.initial_state(batch, coarser(grid, level))
            for level, memory in enumerate(self.levels)
        }
        if width := self.architecture.detail:
            tensors["no_detail"] = tensors["z1"].new_zeros((batch, *grid, width))
        return tensors

    def initial_state(self, batch: int, grid: tuple[int, int], z3_delay: int = 0) -> State:
        calls = schedule(self.architecture, self.details.keys(), z3_delay)
        return State(calls, self.initial_tensors(batch, grid), self.event_write.table(), z3_delay)

    def step(
        self,
        state: State,
        events: EventTokens,
        images: Images | None = None,
        motion: tuple[Tensor, ...] = (),
    ) -> None:
        """Advance by one window. ``images`` are read only if ``state.takes_image``."""
        inputs: dict[str, Any] = dict(zip(("source", "motion"), motion, strict=False))
        if images is not None:
            for name, tensor in (("pixels", images.pixels), ("surface", images.surfaces)):
                if tensor is not None:
                    indices = images.batch_indices
                    inputs[name] = tensor if indices is None else _OfSome(tensor, indices)
        state.advance(inputs | {"events": events}, partial(self._operate, state))

    def readouts(self, state: State, task: str) -> list[Tensor]:
        """What a task's head takes: the readouts, finest first, then any detail and its motion.

        All are there from step 11.
        """
        *before, head = head_calls(self.architecture, self.details.keys(), task)
        state.run(before, partial(self._operate, state))
        return [state.tensors[name] for name in head.inputs]

    def _operate(self, state: State, call: Call, inputs: list[Any]) -> Sequence[Any]:
        """If only some streams have an input, the others keep what they had of the outputs."""
        if call.operator == EVENT_WRITE:
            return [self.event_write(inputs[0], state.table, inputs[1])]
        some = next((x.batch_indices for x in inputs if isinstance(x, _OfSome)), None)
        if some is not None:
            inputs = [x.tensor if isinstance(x, _OfSome) else x[some] for x in inputs]
        result = self.get_submodule(call.operator)(*inputs)
        outputs = result if call.outputs[1:] else [result]
        if some is None:
            return outputs
        return [
            _OfSome(new, some) if old is None else old.index_copy(0, some, new.to(old.dtype))
            for old, new in zip(map(state.tensors.get, call.outputs), outputs, strict=True)
        ]


def batch_inputs(
    steps: Sequence[StepInput], grid: Sequence[int], device: torch.device
) -> tuple[EventTokens, Images | None, tuple[Tensor, ...]]:
    """The arguments of the backbone's step."""

    def stacked(arrays: Sequence[Any]) -> Tensor:  # in NumPy, as torch would wake its threads
        array = arrays[0][None] if len(arrays) == 1 else np.stack(arrays)
        return torch.from_numpy(array).to(device, non_blocking=True)

    images, frames = None, {i: s.pixels for i, s in enumerate(steps) if s.pixels is not None}
    if frames:
        surfaces = [step.surface for step in steps if step.surface is not None]
        images = Images(
            stacked([*frames.values()]),
            None if len(frames) == len(steps) else torch.tensor([*frames], device=device),
            stacked(surfaces) if surfaces else None,
        )
    tokens = batch_tokens([step.tokens for step in steps], math.prod(grid), device)
    return tokens, images, tuple(map(stacked, zip(*(step.motion for step in steps), strict=True)))
