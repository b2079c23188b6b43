"""The paper's operations on a memory: up-write, message, update, readout and image write."""

from __future__ import annotations

import torch.nn.functional as F
from torch import Tensor, nn

from hmnet_ros.models.hmnet.architecture import Architecture
from hmnet_ros.models.hmnet.encoder import WIDTHS
from hmnet_ros.models.hmnet.layers import (
    FeedForward,
    chain,
    channels_first,
    channels_last,
    conv,
    conv_bn_relu,
    group_norm,
    linear,
    resize,
)
from hmnet_ros.models.hmnet.wmca import WindowAttention


class CrossWrite(nn.Module):
    """Writes a map into a memory, after ``encoder`` has brought it to the memory's grid."""

    def __init__(self, encoder: nn.Module, channels: int, arch: Architecture) -> None:
        super().__init__()
        self.encoder = encoder
        self.attention = WindowAttention(channels, arch.window_heads)
        self.ffn = FeedForward(channels, arch.ffn_ratio)

    def forward(self, z: Tensor, source: Tensor) -> Tensor:
        features = channels_last(self.encoder(channels_first(source)))
        return self.ffn(z, self.attention(z, features))


def up_write(below: int, channels: int, arch: Architecture) -> CrossWrite:
    """Writes the state of the level below."""

    def stage(outputs: int, kernel: int, stride: int) -> nn.Sequential:
        norm = group_norm(below, arch.group_width)
        return chain(norm=norm, act=nn.SiLU(), conv=conv(below, outputs, kernel, stride))

    encoder = chain(downsample=stage(below, 3, 2), proj=stage(channels, 1, 1))
    return CrossWrite(encoder, channels, arch)


class ImageBlock(nn.Module):
    """A ResNet block. Unlike ResNet's, its projection shortcut ends in a ReLU."""

    def __init__(self, inputs: int, outputs: int, stride: int, projects: bool) -> None:
        super().__init__()
        self.conv1 = conv_bn_relu(inputs, outputs, stride=stride)
        self.conv2 = chain(conv=conv(outputs, outputs), norm=nn.BatchNorm2d(outputs))
        self.shortcut = conv_bn_relu(inputs, outputs, 1, stride) if projects else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(self.shortcut(x) + self.conv2(self.conv1(x)))


def image_write(arch: Architecture) -> CrossWrite:
    """Writes a normalised frame into z3, or the coarsest map that a MobileNet made of it."""
    if arch.pyramid:
        return CrossWrite(conv(WIDTHS[-1], arch.channels[-1], stride=2), arch.channels[-1], arch)
    width = arch.image_channels
    stem, stages = nn.Sequential(), nn.Sequential()
    for index, outputs in enumerate(arch.image_stem):
        stem.append(conv_bn_relu(width, outputs, stride=1 if index else 2))
        width = outputs
    for index, outputs in enumerate(arch.image_stages):
        first = ImageBlock(width, outputs, 2 if index else 1, projects=True)
        rest = (ImageBlock(outputs, outputs, 1, False) for _ in range(arch.image_blocks - 1))
        stages.append(nn.Sequential(first, *rest))
        width = outputs
    return CrossWrite(chain(stem=stem, pool=nn.MaxPool2d(3, 2, 1), stages=stages), width, arch)


class TopDownMessage(nn.Module):
    """The first half of a down-write: what a level tells the one below, on that one's grid."""

    def __init__(self, below: int, channels: int, arch: Architecture) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(below)
        self.downsample = nn.Conv2d(below, below, 3, 2, 1)
        self.proj = chain(norm=nn.LayerNorm(below), act=nn.GELU(), linear=linear(below, channels))
        self.attention = WindowAttention(channels, arch.window_heads)
        self.out = chain(norm=nn.LayerNorm(channels), act=nn.GELU(), linear=linear(channels, below))

    def forward(self, z: Tensor, below: Tensor) -> Tensor:
        queries = self.proj(channels_last(self.downsample(channels_first(self.norm(below)))))
        message = self.out(self.attention(queries, z))
        return channels_last(resize(channels_first(message), like=channels_first(below)))


class ResidualBlock(nn.Module):
    def __init__(self, channels: int, group_width: int) -> None:
        super().__init__()
        self.conv1, self.conv2 = (
            chain(conv=conv(channels, channels), norm=group_norm(channels, group_width))
            for _ in range(2)
        )
        nn.init.constant_(self.conv2.get_parameter("norm.weight"), 0.2)

    def forward(self, x: Tensor) -> Tensor:
        return F.silu(x + self.conv2(F.silu(self.conv1(x))))


class Update(nn.Module):
    """Lets neighbouring cells of a memory exchange what they hold."""

    def __init__(self, channels: int, blocks: int, group_width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(channels)
        self.blocks = nn.Sequential(*(ResidualBlock(channels, group_width) for _ in range(blocks)))
        # Start in SiLU's straight part, and with faint residuals, so that an untrained memory keeps
        # what it holds.
        nn.init.constant_(self.norm.bias, 1.5)

    def forward(self, z: Tensor) -> Tensor:
        return channels_last(self.blocks(channels_first(self.norm(z))))


def readout(channels: int, outputs: int) -> nn.Sequential:
    """What the neck sees of a memory."""
    return chain(
        norm_in=nn.LayerNorm(channels),
        linear=linear(channels, outputs),
        norm=nn.LayerNorm(outputs),
        act=nn.GELU(),
    )
