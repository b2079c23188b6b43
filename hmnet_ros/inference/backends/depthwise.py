"""The gradient of a depthwise convolution as a compiled loop, for training on the CPU.

oneDNN has no fast kernel for most of them, and they would take two thirds of an iteration.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor, nn

from hmnet_ros.common.jit import kernel
from hmnet_ros.models.hmnet.layers import channels_first, channels_last

Floats = NDArray[np.float32]


@kernel
def _gradients(d_out: Floats, x: Floats, weight: Floats, stride: int) -> tuple[Floats, Floats]:
    """Maps are (batch, rows, columns, channels), and the weight is (side, side, channels)."""
    d_x, d_weight, side = np.zeros_like(x), np.zeros_like(weight), len(weight)
    for n, row, column in np.ndindex(d_out.shape[:3]):
        top, left, d = row * stride - side // 2, column * stride - side // 2, d_out[n, row, column]
        for i in range(max(0, -top), min(side, x.shape[1] - top)):
            for j in range(max(0, -left), min(side, x.shape[2] - left)):
                seen, d_seen = x[n, top + i, left + j], d_x[n, top + i, left + j]
                tap, d_tap = weight[i, j], d_weight[i, j]
                for c in range(len(d)):
                    d_seen[c] += d[c] * tap[c]
                for c in range(len(d)):
                    d_tap[c] += d[c] * seen[c]
    return d_x, d_weight


class _Depthwise(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, stride: int) -> Tensor:
        ctx.save_for_backward(x, weight)
        ctx.stride = stride
        return F.conv2d(x, weight, None, stride, weight.shape[-1] // 2, groups=len(weight))

    @staticmethod
    def backward(ctx: Any, *d_out: Tensor) -> tuple[Tensor, Tensor, None]:
        x, weight = ctx.saved_tensors
        tensors = channels_last(d_out[0]), channels_last(x), weight[:, 0].permute(1, 2, 0)
        d, seen, taps = (t.detach().float().contiguous().numpy() for t in tensors)
        d_x, d_weight = map(torch.from_numpy, _gradients(d, seen, taps, ctx.stride))
        return channels_first(d_x.to(x.dtype)), d_weight.permute(2, 0, 1)[:, None], None


class CompiledDepthwise(nn.Module):
    """Stands in for a depthwise convolution without a bias, with the same weight."""

    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__()
        self.weight, self._stride = conv.weight, conv.stride[0]

    def forward(self, x: Tensor) -> Tensor:
        return _Depthwise.apply(x, self.weight, self._stride)


def compile_depthwise(model: nn.Module) -> None:
    """Swap in the compiled gradient. The model keeps its keys."""
    for owner in list(model.modules()):
        for name, layer in owner.named_children():
            if isinstance(layer, nn.Conv2d) and layer.groups > 1:
                owner.add_module(name, CompiledDepthwise(layer))
