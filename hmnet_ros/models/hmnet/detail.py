"""A frame's detail, which passes by the memories. This is no part of the paper's HMNet."""

from __future__ import annotations

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from hmnet_ros.models.hmnet.architecture import Architecture
from hmnet_ros.models.hmnet.layers import (
    channels_first,
    channels_last,
    conv_bn_relu,
    doubled,
    linear,
    resize,
)
from hmnet_ros.models.hmnet.operations import ImageBlock


def carried(detail: Tensor, source: Tensor) -> Tensor:
    """A map in which each cell holds what the cell of flat index ``source`` held.

    Cells move whole, as blending the candidates of neighbours would blunt those of thin objects.
    """
    batch, rows, columns, channels = map(int, detail.shape)
    if batch > 1:
        source = source + torch.arange(batch, device=source.device)[:, None, None] * rows * columns
    return F.embedding(source, detail.reshape(-1, channels))


class Corrector(nn.Module):
    """The layers with which a head lets the memories correct a snapshot that has aged."""

    def __init__(self, arch: Architecture, evidence: int) -> None:
        """``evidence`` is the number of the snapshot's channels that the correction reads."""
        super().__init__()
        channels = arch.readout
        self.coarse = conv_bn_relu(channels, channels)
        self.evidence, self.motion = linear(evidence, channels), linear(6, channels)
        self.fine = conv_bn_relu(channels, channels)

    def mix(self, readouts: Sequence[Tensor], evidence: Tensor, motion: Tensor) -> Tensor:
        """Channels-first features on the grid of ``motion``. ``evidence`` is already projected."""
        o1, o2, o3 = map(channels_first, readouts)
        x = channels_first(evidence + self.motion(motion))
        memories = self.coarse(o1 + doubled(o2 + doubled(o3, like=o2), like=o1))
        return self.fine((x + doubled(memories, like=x)).relu())


class FrameDetail(nn.Module):
    """From a normalised frame to a map on z1's grid.

    A narrow z3 has a few numbers for a thousand pixels, too few to carry a frame's outlines.
    """

    def __init__(self, arch: Architecture) -> None:
        super().__init__()
        width, half = arch.detail, arch.detail // 2
        self.fine = nn.Sequential(
            conv_bn_relu(arch.image_channels, half, arch.stride - 1, arch.stride // 2),
            conv_bn_relu(half, half),
            ImageBlock(half, width, 2, projects=True),
        )
        self.middle = ImageBlock(width, width, 2, projects=True)
        self.coarse = nn.Sequential(
            ImageBlock(width, width, 2, projects=True), ImageBlock(width, width, 1, projects=False)
        )
        self.to_middle, self.to_fine = (conv_bn_relu(width, width) for _ in range(2))

    def forward(self, pixels: Tensor) -> Tensor:
        evenly_exposed = F.layer_norm(pixels, pixels.shape[1:])
        fine = self.fine(channels_first(evenly_exposed))
        middle = self.middle(fine)
        middle = self.to_middle(middle + resize(self.coarse(middle), like=middle))
        return channels_last(self.to_fine(fine + resize(middle, like=fine)))
