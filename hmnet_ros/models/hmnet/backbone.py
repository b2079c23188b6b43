"""The hierarchy of memories and its multi-rate schedule."""

from __future__ import annotations

from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import torch.nn.functional as F
from torch import Tensor, nn

from hmnet_ros.models.hmnet import operations
from hmnet_ros.models.hmnet.architecture import Architecture, coarser
from hmnet_ros.models.hmnet.encoder import ImageEncoder
from hmnet_ros.models.hmnet.esca import EventTokens, EventWrite, KeyValues
from hmnet_ros.models.hmnet.layers import FeedForward, channels_first, channels_last, parameter

PERIODS = (1, 3, 9)
"""Steps in a cycle of z1, z2 and z3."""
CYCLE = PERIODS[-1]
Z3_DELAY_STEPS = 4
"""A frame arrives about 10 ms after the events of its time, so z3 waits 20 ms for it."""
WARM_UP_STEPS = 21
"""The published models were never trained to give an output before this step."""
_DETAIL_PHASE = 6
"""Frame detail goes stale faster than z3, so it shows as soon as the latest write can be done."""
_SNAPSHOT_PHASE = 2
"""A MobileNet has 30 ms for a snapshot, twice what a slow core needs."""


class Images(NamedTuple):
    """Normalised frames, (count, height, width, channels), and which streams they belong to."""

    pixels: Tensor
    batch_indices: Tensor | None = None
    """None where every stream of the batch has one."""
    surfaces: Tensor | None = None
    """For a MobileNet, the event surface of each frame's time."""


@dataclass
class State:
    """All that a batch of streams remembers. Dictionaries are keyed by level, from 0."""

    z: list[Tensor]
    table: KeyValues
    """Keys and values of all event kinds. They change only with the weights."""
    z3_delay: int = 0
    """The steps by which z3's writes are put off: up to 7, or up to 4 with frame detail.

    With a delay, z3's update runs last in its cycle. No result changes, as z3's readout shows only
    in the next cycle, but the work spreads more evenly over the steps.
    """
    step: int = 0
    """The number of the next step."""
    inputs: dict[int, Tensor] = field(default_factory=dict)
    """The state of the level below, as a level saw it at the start of its cycle."""
    messages: dict[int, Tensor] = field(default_factory=dict)
    held: dict[int, Tensor] = field(default_factory=dict)
    visible: dict[int, Tensor] = field(default_factory=dict)
    held_details: dict[str, Tensor] = field(default_factory=dict)
    """By task. A frame's detail is held and shown like a readout, on z3's cycle."""
    visible_details: dict[str, Tensor] = field(default_factory=dict)
    coarsest: Images | None = None
    """What a MobileNet made of the last snapshot, until z3 takes it."""
    motion: tuple[Tensor, ...] = ()
    """With a MobileNet, where each cell of the visible detail came from, and how it moved."""

    @property
    def shows_snapshot(self) -> bool:
        """Whether the next step shows what a MobileNet made of the last snapshot."""
        return self.step % CYCLE == _SNAPSHOT_PHASE

    @property
    def takes_image(self) -> bool:
        """Whether the next step writes a frame into z3."""
        return self.step % CYCLE == 1 + self.z3_delay

    def show_details(self) -> None:
        self.visible_details |= self.held_details
        self.held_details = {}

    def copy(self) -> State:
        """An independent state. Tensors are shared, as steps replace them and never change them."""
        return replace(
            self, **{name: copy(value) for name, value in vars(self).items() if name != "table"}
        )

    def detach(self) -> None:
        """Cut the gradients to the past, for truncated back-propagation."""
        # torch's channels-last group norm crashes in backward if its input needs no gradient.
        self.z = [z.detach().requires_grad_() for z in self.z]
        for tensors in (value for value in vars(self).values() if isinstance(value, dict)):
            tensors.update({key: tensor.detach() for key, tensor in tensors.items()})
        if self.coarsest:
            self.coarsest = self.coarsest._replace(pixels=self.coarsest.pixels.detach())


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
    """Steps a :class:`State`. What one level sees of another dates from the step before."""

    def __init__(self, arch: Architecture, details: Mapping[str, nn.Module]) -> None:
        """``details`` make what each task's head reads of a frame, or of a MobileNet's features."""
        super().__init__()
        self.encoder = ImageEncoder(arch.pyramid) if arch.pyramid else None
        self.event_write = EventWrite(arch)
        self.image_write = operations.image_write(arch) if arch.image_channels else None
        self.details = nn.ModuleDict(details)
        self._detail_width = arch.detail
        self.levels = [Memory(arch, level) for level in range(arch.levels)]
        self.memories = nn.ModuleList(self.levels)

    def initial_state(self, batch: int, grid: tuple[int, int], z3_delay: int = 0) -> State:
        z = [m.initial_state(batch, coarser(grid, level)) for level, m in enumerate(self.levels)]
        return State(z, self.event_write.table(), z3_delay)

    def step(
        self,
        state: State,
        events: EventTokens,
        images: Images | None = None,
        motion: tuple[Tensor, ...] = (),
    ) -> None:
        """Advance by one window. ``images`` are read only if ``state.takes_image``."""
        before, state.motion = list(state.z), motion
        if self.encoder is None:
            self._pass_detail(state, images)
        else:
            images = self._encode(state, images, self.encoder)
        z = self.event_write(self._down_write(state, 0), state.table, events)
        state.z[0] = self.levels[0].update(z)
        for level in range(1, len(self.levels)):
            memory, period = self.levels[level], PERIODS[level]
            phase = state.step % period
            if phase == 1:
                state.inputs[level] = before[level - 1]
            delay = state.z3_delay if level == 2 else 0
            if phase == 1 + delay:
                z = self._down_write(state, level)
                if level == 2:
                    z = self._image_write(z, images)
                state.z[level] = memory.up_write(z, state.inputs.pop(level))
            if phase == (period - 1 if delay else 1):
                state.z[level] = memory.update(state.z[level])
                state.held[level] = memory.readout(state.z[level])
            if phase == 0 and state.step > 0:
                state.visible[level] = state.held.pop(level)
            if phase == 0 and state.step > period:
                state.messages[level - 1] = memory.message(before[level], before[level - 1])
        state.step += 1

    def readouts(self, state: State, task: str) -> list[Tensor]:
        """The visible readouts, finest first, then any frame detail of a task and its motion.

        All are there from step 11.
        """
        coarse = (state.visible[level] for level in range(1, len(self.levels)))
        detail = [state.visible_details[task]] if task in self.details else []
        return [self.levels[0].readout(state.z[0]), *coarse, *detail, *state.motion]

    def _down_write(self, state: State, level: int) -> Tensor:
        message = state.messages.pop(level, None)
        z = state.z[level]
        return z if message is None else self.levels[level].down_write(z, message)

    def _encode(self, state: State, images: Images | None, encoder: nn.Module) -> Images | None:
        """Returns the coarsest map of the cycle before, so that z3 never waits for the encoder.

        A stream's detail lasts until that stream's next.
        """
        if state.shows_snapshot:
            state.show_details()
        if not state.takes_image:
            return None
        earlier, state.coarsest = state.coarsest, None
        if images is not None:
            features = encoder(images.pixels, images.surfaces)
            state.coarsest = Images(features.coarse, images.batch_indices)
            for task, read in self.details.items():
                detail = read(*features)
                if images.batch_indices is not None:
                    detail = state.visible_details[task].index_copy(0, images.batch_indices, detail)
                state.held_details[task] = detail
        return earlier

    def _pass_detail(self, state: State, images: Images | None) -> None:
        """It lasts one cycle, so that nothing of a frame stays in view when frames stop."""
        if state.step % CYCLE >= _DETAIL_PHASE:
            state.show_details()
        if state.takes_image:
            for task, read in self.details.items():
                state.held_details[task] = self._detail_of(images, read, state.z[0])

    def _detail_of(self, images: Images | None, read: nn.Module, z1: Tensor) -> Tensor:
        if images is not None and images.batch_indices is None:
            return read(images.pixels)
        maps = z1.new_zeros(*z1.shape[:3], self._detail_width)
        if images is not None:
            maps[images.batch_indices] = read(images.pixels).to(maps.dtype)
        return maps

    def _image_write(self, z: Tensor, images: Images | None) -> Tensor:
        if images is None or self.image_write is None:
            return z
        if images.batch_indices is None:
            return self.image_write(z, images.pixels)
        written = self.image_write(z[images.batch_indices], images.pixels)
        return z.index_copy(0, images.batch_indices, written.to(z.dtype))
