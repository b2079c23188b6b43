"""The network: four projections, a transformer over all their tokens, and a centre head."""

from __future__ import annotations

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from hmnet_ros.models.ceutrack.architecture import (
    SEARCH,
    SEATS,
    TEMPLATE,
    TrackerArchitecture,
    TrackerSpec,
)
from hmnet_ros.models.ceutrack.voxels import SLOTS
from hmnet_ros.models.hmnet.layers import chain, linear

_MIN_SCORE = 1e-4
_ALL = slice(None)


def _norm(width: int) -> nn.LayerNorm:
    return nn.LayerNorm(width, eps=1e-6)


def _mlp(arch: TrackerArchitecture) -> nn.Sequential:
    width, hidden = arch.width, arch.width * arch.mlp_ratio
    return chain(
        norm=_norm(width), fc1=linear(width, hidden), act=nn.GELU(), fc2=linear(hidden, width)
    )


def _conv_bn_relu(inputs: int, outputs: int, kernel: int, stride: int) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, (kernel - stride) // 2)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.ReLU())


def _attend(heads: int, *queries_keys_values: Tensor) -> Tensor:
    q, k, v = (x.unflatten(-1, (heads, -1)).transpose(1, 2) for x in queries_keys_values)
    if q.is_cpu and q.dtype == torch.bfloat16:  # where the fused kernel is several times slower
        mixed = (q * q.shape[-1] ** -0.5 @ k.mT).softmax(-1) @ v
    else:
        mixed = F.scaled_dot_product_attention(q, k, v)
    return mixed.transpose(1, 2).flatten(2)


def _waves(side: int, width: int) -> nn.Parameter:
    """Position embeddings start as waves about the crop's middle, which both crops share."""
    places = torch.cartesian_prod(*[torch.arange(side) - (side - 1) / 2] * 2)
    phases = (places[..., None] * torch.logspace(0.3, -1, width // 4)).flatten(1)
    return nn.Parameter(0.5 * torch.cat([phases.sin(), phases.cos()], 1)[None])


class Projection(nn.Module):
    """One crop's colour patch and voxels, as two sets of tokens."""

    def __init__(self, arch: TrackerArchitecture) -> None:
        super().__init__()
        project = nn.Conv2d if arch.released else _conv_bn_relu
        self.colour = project(arch.colours, arch.width, arch.patch, arch.patch)
        self.coordinates = nn.Conv2d(3, SLOTS, 1) if arch.released else None
        self.events = project(SLOTS + (SLOTS if arch.released else 3), arch.width, SEATS, SEATS)

    def forward(self, patch: Tensor, voxels: Tensor, positions: Tensor) -> Tensor:
        if self.coordinates is not None:
            voxels = torch.cat([self.coordinates(voxels[:, :3]).relu(), voxels[:, 3:]], 1)
        maps = self.colour(patch), self.events(voxels)
        return torch.cat([x.flatten(2).transpose(1, 2) + positions for x in maps], 1)


class Block(nn.Module):
    def __init__(self, arch: TrackerArchitecture) -> None:
        super().__init__()
        self.heads, self.norm = arch.heads, _norm(arch.width)
        self.qkv, self.proj = linear(arch.width, 3 * arch.width), linear(arch.width, arch.width)
        self.mlp = _mlp(arch)

    def forward(self, x: Tensor, wanted: slice = _ALL) -> Tensor:
        """Only the ``wanted`` tokens come out, but they attend to all."""
        q, k, v = self.qkv(self.norm(x)).chunk(3, -1)
        x = x[:, wanted] + self.proj(_attend(self.heads, q[:, wanted], k, v))
        return x + self.mlp(x)


class Adapter(nn.Module):
    """Joins neighbouring layers: a block's output attends to that block's input."""

    def __init__(self, arch: TrackerArchitecture) -> None:
        super().__init__()
        self.heads, self.norm = arch.heads, _norm(arch.width)
        self.q, self.k, self.v, self.proj = (linear(arch.width, arch.width) for _ in range(4))
        self.mlp = _mlp(arch)

    def forward(self, x: Tensor, before: Tensor, positions: Tensor) -> Tensor:
        before = self.norm(before)
        queries, keys = self.q(self.norm(x) + positions), self.k(before + positions)
        x = x + self.proj(_attend(self.heads, queries, keys, self.v(before)))
        return x + self.mlp(x)


class CentreHead(nn.Module):
    def __init__(self, arch: TrackerArchitecture) -> None:
        super().__init__()
        widths = (2 * arch.width, *arch.head_widths)

        def branch(outputs: int, bias: float) -> nn.Sequential:
            last = nn.Conv2d(widths[-1], outputs, 1)
            last.bias = nn.Parameter(torch.full([outputs], bias))
            return nn.Sequential(*(_conv_bn_relu(a, b, 3, 1) for a, b in pairwise(widths)), last)

        self.score, self.size, self.offset = branch(1, -3.0), branch(2, -1.1), branch(2, 0.0)

    def forward(self, x: Tensor) -> Tensor:
        shares = torch.cat([self.score(x), self.size(x)], 1).float().sigmoid()
        return torch.cat([shares.clamp(_MIN_SCORE, 1 - _MIN_SCORE), self.offset(x).float()], 1)


class CEUTrack(nn.Module):
    """Patches are (batch, colours, side, side), and voxels (batch, 19, seats, seats)."""

    def __init__(self, spec: TrackerSpec) -> None:
        super().__init__()
        self.spec, self.specs, arch = spec, {spec.task: spec}, spec.architecture
        self.projections = nn.ModuleList(Projection(arch) for _ in range(1 if arch.released else 2))
        self.template_positions = _waves(arch.tokens(TEMPLATE), arch.width)
        self.search_positions = _waves(arch.tokens(SEARCH), arch.width)
        self.blocks = nn.ModuleList(Block(arch) for _ in range(arch.blocks))
        self.adapters = nn.ModuleList(Adapter(arch) for _ in self.blocks if not arch.released)
        self.norm, self.head = _norm(arch.width), CentreHead(arch)

    def template(self, patch: Tensor, voxels: Tensor) -> Tensor:
        """The tokens that stand for a target."""
        return self.projections[0](patch, voxels, self.template_positions)

    def forward(self, template: Tensor, patch: Tensor, voxels: Tensor) -> Tensor:
        """(batch, 5, grid, grid): score, width and height in crops, and x and y offset in cells."""
        arch = self.spec.architecture
        search = self.projections[-1](patch, voxels, self.search_positions)
        x = torch.cat([template, search], 1)
        count = arch.grid**2
        if arch.released:  # its head reads the event tokens as they went in
            for block in self.blocks:
                x = block(x, slice(-2 * count, -count) if block is self.blocks[-1] else _ALL)
            colour, events = self.norm(x), search[:, count:]
        else:
            positions = torch.cat((self.template_positions,) * 2 + (self.search_positions,) * 2, 1)
            for block, adapter in zip(self.blocks, self.adapters, strict=True):
                x = adapter(block(x), x, positions)
            colour, events = self.norm(x[:, -2 * count :]).chunk(2, 1)
        cells = torch.cat([colour, events], 2).unflatten(1, (arch.grid, arch.grid))
        return self.head(cells.permute(0, 3, 1, 2))
