"""The stateless parts of an HMNet, between which the schedule passes tensors."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from torch import nn

from hmnet_ros.models.hmnet import HMNet
from hmnet_ros.models.hmnet.schedule import ENCODER_LANE


class Stage(NamedTuple):
    owner: nn.Module
    name: str
    lane: int
    """As in the schedule."""

    @property
    def module(self) -> nn.Module:
        return self.owner.get_submodule(self.name)

    def replace(self, module: nn.Module) -> None:
        self.owner.add_module(self.name, module)


def stages(model: HMNet) -> Iterator[Stage]:
    """All whose shapes are fixed by the sensor, which leaves out the attention to events."""
    backbone = model.backbone
    yield from (Stage(backbone.event_write, name, 0) for name in ("query", "merge"))
    for level, memory in enumerate(backbone.levels):
        yield from (Stage(memory, name, level) for name in dict(memory.named_children()))
    if model.spec.uses_frames:
        yield Stage(backbone, "image_write", 2)
    of_frames = 2 if backbone.encoder is None else ENCODER_LANE
    if backbone.encoder is not None:
        names = dict(backbone.encoder.named_children())
        yield from (Stage(backbone.encoder, name, ENCODER_LANE) for name in names)
    yield from (Stage(backbone.details, task, of_frames) for task in backbone.details)
    yield from (Stage(model.heads, task, 0) for task in model.heads)
