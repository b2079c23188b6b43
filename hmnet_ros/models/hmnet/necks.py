"""Necks: from the visible readouts to a pyramid of channels-first maps, finest first."""

from __future__ import annotations

from torch import Tensor, nn

from hmnet_ros.models.hmnet.layers import conv_bn_relu, resize


class StridedPyramid(nn.Module):
    """Makes the two coarse maps that a one-level backbone lacks."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.p2, self.p3 = (conv_bn_relu(channels, channels, stride=2) for _ in range(2))

    def forward(self, o1: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        p2 = self.p2(o1)
        return o1, p2, self.p3(p2)


class FusedPyramid(nn.Module):
    """Mixes three readouts from fine to coarse, and back again."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.u2, self.p3, self.p2, self.p1 = (conv_bn_relu(channels, channels) for _ in range(4))

    def forward(self, o1: Tensor, o2: Tensor, o3: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        u2 = self.u2(o2 + resize(o1, like=o2))
        p3 = self.p3(o3 + resize(u2, like=o3))
        p2 = self.p2(u2 + resize(p3, like=u2))
        return self.p1(o1 + resize(p2, like=o1)), p2, p3


class TopDownPyramid(nn.Module):
    """Makes two coarse maps from a single readout, and mixes them back into it."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.strided = StridedPyramid(channels)
        self.p2, self.p1 = (conv_bn_relu(channels, channels) for _ in range(2))

    def forward(self, o1: Tensor) -> tuple[Tensor]:
        _, u2, u3 = self.strided(o1)
        p2 = self.p2(u2 + resize(u3, like=u2))
        return (self.p1(o1 + resize(p2, like=o1)),)


class NoPyramid(nn.Module):
    def forward(self, o1: Tensor) -> tuple[Tensor]:
        return (o1,)
