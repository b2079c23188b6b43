"""Building blocks. Memories are (batch, rows, columns, channels); convolutions see a view."""

from __future__ import annotations

from collections import OrderedDict

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def channels_first(x: Tensor) -> Tensor:
    return x.permute(0, 3, 1, 2)


def channels_last(x: Tensor) -> Tensor:
    return x.permute(0, 2, 3, 1)


def resize(x: Tensor, like: Tensor) -> Tensor:
    """Bring a channels-first map to the grid of another."""
    return F.interpolate(x, size=like.shape[2:], mode="bilinear", align_corners=False)


def doubled(x: Tensor, like: Tensor) -> Tensor:
    """Bring a channels-first map to the next finer grid, by repeating its cells."""
    return F.interpolate(x, scale_factor=2.0)[..., : like.shape[2], : like.shape[3]]


def chain(**layers: nn.Module) -> nn.Sequential:
    """Layers in sequence, under their names."""
    return nn.Sequential(OrderedDict(layers))


def linear(inputs: int, outputs: int) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.normal_(layer.weight, std=0.6 / inputs**0.5)
    nn.init.zeros_(layer.bias)
    return layer


def conv(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)


def conv_bn_relu(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    return chain(
        conv=conv(inputs, outputs, kernel, stride), norm=nn.BatchNorm2d(outputs), act=nn.ReLU()
    )


def group_norm(channels: int, group_width: int) -> nn.GroupNorm:
    return nn.GroupNorm(channels // group_width, channels)


def parameter(*shape: int) -> nn.Parameter:
    return nn.Parameter(0.02 * torch.randn(shape))


class FeedForward(nn.Module):
    """The residual perceptron that ends every write."""

    def __init__(self, channels: int, ratio: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(channels)
        self.fc1 = linear(channels, ratio * channels)
        self.act = nn.GELU()
        self.fc2 = linear(ratio * channels, channels)

    def forward(self, z: Tensor, written: Tensor) -> Tensor:
        z = z + written
        return z + self.fc2(self.act(self.fc1(self.norm(z))))
