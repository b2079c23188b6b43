"""Layers whose weights are laid out once for oneDNN, with what follows them folded in.

torch's own layers repack their weights in every call, and its matrix products run at half speed on
AMD processors. These call the operators that ``torch.compile`` emits, and so need no compiler.
Those are private, so torch's public functions serve where one is missing.
"""

from __future__ import annotations

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from hmnet_ros.inference.backends.winograd import Operator, Winograd
from hmnet_ros.models.hmnet.layers import FeedForward, channels_first, channels_last

_ONEDNN = torch.ops.mkldnn
_MIN_CHANNELS = 32
"""A thinner layer gains nothing."""
_WINOGRAD_CELLS, _LARGE_TILE_CELLS = 250, 2500
"""On a smaller map, each saves less than its larger weights cost to fetch."""


def _has(*operators: str) -> bool:
    return all(hasattr(_ONEDNN, name) for name in operators)


def _convolution(
    weight: Tensor, bias: Tensor | None, groups: int = 1, stride: int = 1, padding: int = 0
) -> Operator:
    """From and to (rows, columns, channels). The first call's shape decides the layout."""
    geometry = [padding] * 2, [stride] * 2, [1, 1], groups
    if not _has("_reorder_convolution_weight", "_convolution_pointwise"):
        layer = weight, bias, stride, padding, 1, groups
        return lambda x: channels_last(F.conv2d(channels_first(x[None]), *layer))[0].contiguous()

    def convolve(x: Tensor) -> Tensor:
        nonlocal weight
        x = channels_first(x[None])
        if not weight.is_mkldnn:
            weight = _ONEDNN._reorder_convolution_weight(weight, *geometry, x.shape)
        y = _ONEDNN._convolution_pointwise(x, weight, bias, *geometry, "none", [], "")
        return channels_last(y)[0]

    return convolve


class PackedLinear(nn.Module):
    def __init__(self, weight: Tensor, bias: Tensor | None, gelu: bool = False) -> None:
        super().__init__()
        self._weight, self._bias, self._gelu = weight.detach(), bias, gelu
        if _has("_reorder_linear_weight", "_linear_pointwise"):
            self._weight = _ONEDNN._reorder_linear_weight(self._weight, None)

    def forward(self, x: Tensor) -> Tensor:
        if self._weight.is_mkldnn:
            then: tuple[object, ...] = ("gelu", [], "none") if self._gelu else ("none", [], "")
            return _ONEDNN._linear_pointwise(x, self._weight, self._bias, *then)
        y = F.linear(x, self._weight, self._bias)
        return F.gelu(y) if self._gelu else y


class PackedConv(nn.Module):
    """For a batch of one. The first call's shape decides the method."""

    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__()
        self._conv = conv.requires_grad_(False)
        self._convolve: Operator | None = None

    def forward(self, x: Tensor) -> Tensor:
        if self._convolve is None:
            self._convolve = self._method(x.shape[2] * x.shape[3])
        return channels_first(self._convolve(channels_last(x)[0])[None])

    def _method(self, cells: int) -> Operator:
        conv = self._conv
        del self._conv
        if conv.kernel_size == (3, 3) and conv.stride == (1, 1) and cells >= _WINOGRAD_CELLS:
            size = 6 if cells >= _LARGE_TILE_CELLS else 4
            return Winograd(conv.weight, conv.bias, size, _convolution)
        return _convolution(conv.weight, conv.bias, 1, conv.stride[0], int(conv.padding[0]))

    def on_patches(self) -> Operator:
        """The same layer, from (count, rows * columns * inputs) of patches to (count, outputs)."""
        return PackedLinear(channels_last(self._conv.weight).flatten(1), self._conv.bias)


def pack(module: nn.Module) -> None:
    """Replace the layers inside a module."""
    if isinstance(module, nn.Sequential | FeedForward):  # whose layers run in their order
        for name, following in pairwise(dict(module.named_children())):
            first, second = module.get_submodule(name), module.get_submodule(following)
            if isinstance(first, nn.Conv2d) and isinstance(second, nn.BatchNorm2d):
                module.add_module(name, fuse_conv_bn_eval(first, second))
                module.add_module(following, nn.Identity())
            elif isinstance(first, nn.Linear) and isinstance(second, nn.GELU):
                module.add_module(name, PackedLinear(first.weight, first.bias, gelu=True))
                module.add_module(following, nn.Identity())
    for name, layer in list(module.named_children()):
        if isinstance(layer, nn.Linear):
            module.add_module(name, PackedLinear(layer.weight, layer.bias))
        elif isinstance(layer, nn.Conv2d) and min(layer.weight.shape[:2]) >= _MIN_CHANNELS:
            module.add_module(name, PackedConv(layer))
        elif isinstance(layer, nn.ReLU | nn.SiLU):
            layer.inplace = True  # each follows a layer whose output nothing else reads
        else:
            pack(layer)
