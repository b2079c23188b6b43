"""An image encoder on MobileNetV4-Conv-Small (Qin et al., 2024), for frames and event surfaces."""

from __future__ import annotations

from typing import NamedTuple

import torch.nn.functional as F
from torch import Tensor, nn

from hmnet_ros.models.hmnet.inputs.snapshot import CHANNELS
from hmnet_ros.models.hmnet.layers import (
    chain,
    channels_first,
    channels_last,
    conv,
    conv_bn_relu,
    doubled,
)

WIDTHS = (64, 96, 128)
"""Channels at strides 8, 16 and 32."""
STEM_WIDTH = 32
"""Channels at stride 4."""
_BOTTLENECKS = (
    ((5, 5, 3), (0, 3, 2), (0, 3, 2), (0, 3, 2), (0, 3, 2), (3, 0, 4)),
    ((3, 3, 6), (5, 5, 4), (0, 5, 4), (0, 5, 3), (0, 3, 4), (0, 3, 4)),
)
"""At strides 16 and 32: each block's two depthwise kernels, or 0 for none, and its expansion."""
_MIN_VARIANCE = 1 / 64
"""Of a normalised frame. A flatter one is not amplified further, and a blank one gives zeros."""


def _unit(
    inputs: int, outputs: int, kernel: int, stride: int = 1, groups: int = 1, act: bool = True
) -> nn.Sequential:
    return chain(
        conv=nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False),
        bn=nn.BatchNorm2d(outputs),
        act=nn.ReLU(inplace=True) if act else nn.Identity(),
    )


class InvertedBottleneck(nn.Sequential):
    """It is residual, unless it halves the grid."""

    def __init__(self, inputs: int, outputs: int, start: int, middle: int, expansion: int) -> None:
        super().__init__()
        wide, self._residual = inputs * expansion, inputs == outputs
        if start:
            self.dw_start = _unit(inputs, inputs, start, groups=inputs, act=False)
        self.pw_exp = _unit(inputs, wide, 1)
        if middle:
            self.dw_mid = _unit(wide, wide, middle, 1 if self._residual else 2, wide)
        self.pw_proj = _unit(wide, outputs, 1, act=False)

    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x) if self._residual else super().forward(x)


class Stem(nn.Module):
    """Down to stride 4. The event surface has half a frame's size, and joins its first layer."""

    def __init__(self) -> None:
        super().__init__()
        self.frame, self.events = conv(1, STEM_WIDTH, stride=2), conv(CHANNELS, STEM_WIDTH)
        self.bn = nn.BatchNorm2d(STEM_WIDTH)
        self.blocks = nn.Sequential(
            _unit(STEM_WIDTH, STEM_WIDTH, 3, 2), _unit(STEM_WIDTH, STEM_WIDTH, 1)
        )

    def forward(self, pixels: Tensor, surface: Tensor) -> Tensor:
        evenly_exposed = F.layer_norm(pixels, pixels.shape[1:], eps=_MIN_VARIANCE)
        compressed = surface * (surface.abs() + 1).rsqrt()
        x = self.frame(channels_first(evenly_exposed)) + self.events(channels_first(compressed))
        return self.blocks(self.bn(x).relu_())


class Pyramid(nn.Module):
    """Mixes the three maps from coarse to fine, into one at stride 8."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        width = WIDTHS[0]
        self.lateral = nn.ModuleList(conv_bn_relu(inputs, width, 1) for inputs in WIDTHS)
        self.middle, self.fine = conv_bn_relu(width, width), conv_bn_relu(width, channels)

    def forward(self, fine: Tensor, middle: Tensor, coarse: Tensor) -> Tensor:
        maps = fine, middle, channels_first(coarse)
        fine, middle, coarse = (layer(x) for layer, x in zip(self.lateral, maps, strict=True))
        middle = self.middle(middle + doubled(coarse, like=middle))
        return channels_last(self.fine(fine + doubled(middle, like=fine)))


class _LastStage(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return channels_last(super().forward(x))


class Features(NamedTuple):
    """The encoder's maps. The first and the last are channels-last."""

    pyramid: Tensor
    stem: Tensor
    fine: Tensor
    middle: Tensor
    coarse: Tensor


class ImageEncoder(nn.Module):
    """From a normalised frame and an event surface to :class:`Features`."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.stem = Stem()
        self.fine = nn.Sequential(_unit(STEM_WIDTH, 96, 3, 2), _unit(96, WIDTHS[0], 1))
        self.pyramid = Pyramid(channels)
        self.middle, self.coarse = (
            stage(
                InvertedBottleneck(inputs, outputs, *first),
                *(InvertedBottleneck(outputs, outputs, *sizes) for sizes in rest),
            )
            for stage, inputs, outputs, (first, *rest) in zip(
                (nn.Sequential, _LastStage), WIDTHS[:-1], WIDTHS[1:], _BOTTLENECKS, strict=True
            )
        )
        for layer in self.modules():  # batches are small and mixed, so average over many
            if isinstance(layer, nn.BatchNorm2d):
                layer.momentum = 0.02

    def forward(self, pixels: Tensor, surface: Tensor) -> Features:
        stem = self.stem(pixels, surface)
        fine = self.fine(stem)
        middle = self.middle(fine)
        coarse = self.coarse(middle)
        return Features(self.pyramid(fine, middle, coarse), stem, fine, middle, coarse)
