"""The heads that answer for every pixel: segmentation and depth."""

from __future__ import annotations

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from hmnet_ros.models.hmnet.architecture import Architecture
from hmnet_ros.models.hmnet.detail import Corrector, carried
from hmnet_ros.models.hmnet.encoder import STEM_WIDTH, WIDTHS
from hmnet_ros.models.hmnet.layers import (
    FeedForward,
    chain,
    channels_first,
    channels_last,
    conv,
    conv_bn_relu,
    doubled,
    group_norm,
    linear,
)
from hmnet_ros.models.hmnet.necks import FusedPyramid, NoPyramid, TopDownPyramid

_ATTENTION_HEADS = 4
_EDGE_WIDTH = 16
"""Channels of a decoder at stride 4, where it only sharpens outlines."""


def _spread(arch: Architecture, inputs: int, outputs: int) -> dict[str, nn.Module]:
    return {
        "out": nn.Conv2d(inputs, outputs * arch.subcells**2, 1),
        "spread": nn.PixelShuffle(arch.subcells) if arch.subcells > 1 else nn.Identity(),
    }


def _predictor(arch: Architecture, outputs: int, norm: nn.Module, act: nn.Module) -> nn.Sequential:
    return chain(
        conv=conv(arch.readout, arch.readout),
        norm=norm,
        act=act,
        dropout=nn.Dropout(0.1),
        **_spread(arch, arch.readout, outputs),
    )


class DenseHead(nn.Module):
    """From the visible readouts to a raw map: (batch, outputs, rows, columns)."""

    def __init__(self, arch: Architecture, neck: nn.Module, predictor: nn.Module) -> None:
        super().__init__()
        self.neck, self.predictor, self._levels = neck, predictor, arch.levels

    def _add_detail(self, arch: Architecture) -> None:
        self.from_detail = None
        if width := arch.detail or arch.pyramid:
            self.from_detail = nn.Linear(width, arch.readout, bias=False)
            nn.init.zeros_(self.from_detail.weight)  # so that gaining it changes no result

    def forward(self, *inputs: Tensor) -> Tensor:
        """Takes the readouts, then any frame detail, and then any origins and motion of that."""
        (finest, *coarse), detail = inputs[: self._levels], inputs[self._levels :]
        if detail[1:]:
            like = channels_first(detail[0])
            finest = channels_last(doubled(channels_first(finest), like))
            detail = (carried(*detail[:2]),)
        if self.from_detail is not None:
            finest = finest + self.from_detail(detail[0])
        return self.predictor(self.neck(*map(channels_first, (finest, *coarse)))[0])


class SegmentationHead(DenseHead):
    """Gives class logits.

    ``auxiliary`` reads z1's readout and ``still`` the frame detail. Both serve only in training.
    """

    def __init__(self, arch: Architecture, classes: int) -> None:
        main, auxiliary = (
            _predictor(arch, classes, nn.BatchNorm2d(arch.readout), nn.ReLU()) for _ in range(2)
        )
        super().__init__(
            arch, (TopDownPyramid if arch.levels == 1 else FusedPyramid)(arch.readout), main
        )
        self.auxiliary = auxiliary
        if arch.detail:
            self.still = chain(**_spread(arch, arch.detail, classes))
        self._add_detail(arch)  # last, as checkpoints know parameters by their order


class DepthHead(DenseHead):
    """Gives the logit of log depth, normalised from 0 at the nearest to 1 at the farthest."""

    def __init__(self, arch: Architecture) -> None:
        predictor = _predictor(arch, 1, group_norm(arch.readout, arch.group_width), nn.SiLU())
        super().__init__(
            arch, NoPyramid() if arch.levels == 1 else FusedPyramid(arch.readout), predictor
        )
        self._add_detail(arch)


class _GlobalBlock(nn.Module):
    """Every cell attends to all others, and so learns where the horizon and the road are."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.norm, self.qkv = nn.LayerNorm(channels), linear(channels, 3 * channels)
        self.proj, self.ffn = linear(channels, channels), FeedForward(channels, 2)

    def forward(self, x: Tensor) -> Tensor:
        """``x`` is (batch, cells, channels)."""
        q, k, v = (
            self.qkv(self.norm(x)).unflatten(2, (3, _ATTENTION_HEADS, -1)).permute(2, 0, 3, 1, 4)
        )
        weights = (q @ k.transpose(2, 3) * (x.shape[2] // _ATTENTION_HEADS) ** -0.5).softmax(3)
        return self.ffn(x, self.proj((weights @ v).transpose(1, 2).flatten(2)))


class _UpBlock(nn.Module):
    """Joins a coarser map to the encoder's features on the next finer grid."""

    def __init__(self, coarser: int, skipped: int, channels: int) -> None:
        super().__init__()
        self.reduce, self.skip = conv(coarser, channels, 1), conv(skipped, channels, 1)
        self.norm = nn.BatchNorm2d(channels)
        self.convs = nn.Sequential(*(conv_bn_relu(channels, channels) for _ in range(2)))

    def forward(self, x: Tensor, skipped: Tensor) -> Tensor:
        x = self.norm(_enlarged(self.reduce(x), like=skipped) + self.skip(skipped)).relu()
        return x + self.convs(x)


def _enlarged(x: Tensor, like: Tensor) -> Tensor:
    """Bring a channels-first map to the next finer grid, by interpolation."""
    x = F.interpolate(x, scale_factor=2.0, mode="bilinear")
    return x[..., : like.shape[2], : like.shape[3]]


def _coordinates(like: Tensor) -> Tensor:
    """Each cell's x and y from the middle of a channels-last map, in cells: (rows, columns, 2)."""
    y, x = (torch.arange(n, device=like.device) for n in like.shape[1:3])
    y, x = y - y[-1] / 2, x - x[-1] / 2
    return torch.stack(torch.meshgrid(x, y, indexing="xy"), dim=-1).to(like.dtype)


class SnapshotDecoder(nn.Module):
    """From the encoder's features to a raw map at stride 4: (batch, outputs, rows, columns)."""

    def __init__(self, arch: Architecture, outputs: int, width: int) -> None:
        super().__init__()
        fine, middle, coarse = WIDTHS
        self.coarse, self.position = conv_bn_relu(coarse, coarse), linear(2, coarse)
        self.context = nn.Sequential(_GlobalBlock(coarse), _GlobalBlock(coarse))
        self.middle = _UpBlock(coarse, middle, 2 * width)
        self.fine = _UpBlock(2 * width, fine + arch.pyramid, width)
        self.spread = chain(conv=conv(width, 4 * _EDGE_WIDTH, 1), shuffle=nn.PixelShuffle(2))
        self.skip, self.norm = conv(STEM_WIDTH, _EDGE_WIDTH, 1), nn.BatchNorm2d(_EDGE_WIDTH)
        self.edges = chain(
            conv=conv_bn_relu(_EDGE_WIDTH, _EDGE_WIDTH), out=nn.Conv2d(_EDGE_WIDTH, outputs, 1)
        )
        self.out = nn.Conv2d(width, outputs, 1)

    def forward(
        self, pyramid: Tensor, stem: Tensor, fine: Tensor, middle: Tensor, coarse: Tensor
    ) -> Tensor:
        x = channels_last(self.coarse(channels_first(coarse)))
        x = x + self.position(_coordinates(x) / 4)
        x = channels_first(self.context(x.flatten(1, 2)).reshape(x.shape))
        x = self.fine(self.middle(x, middle), torch.cat([fine, channels_first(pyramid)], dim=1))
        spread = self.spread(x)[..., : stem.shape[2], : stem.shape[3]]
        edges = self.edges(self.norm(spread + self.skip(stem)).relu())
        # Its cells then cover those of the head's grid exactly.
        overhang = 0, 2 * x.shape[3] - stem.shape[3], 0, 2 * x.shape[2] - stem.shape[2]
        return F.interpolate(self.out(x), scale_factor=2.0, mode="bilinear") + F.pad(
            edges, overhang
        )


class WarpingHead(Corrector):
    """Warps a snapshot's map to the present. The memories correct the motion and the values.

    Untrained, it moves the map by the measured flow and changes nothing else.
    """

    def __init__(self, arch: Architecture, outputs: int) -> None:
        super().__init__(arch, outputs)
        self.shift, self.out = nn.Conv2d(arch.readout, 2, 1), nn.Conv2d(arch.readout, outputs, 1)
        for parameter in (*self.shift.parameters(), *self.out.parameters()):
            nn.init.zeros_(parameter)

    def forward(self, *inputs: Tensor) -> Tensor:
        """Takes the three readouts, the snapshot's map, and its origins and motion."""
        *readouts, snapshot, source, motion = inputs
        evidence = carried(channels_last(F.avg_pool2d(snapshot, 2)), source)
        x = self.mix(readouts, self.evidence(evidence / 4), motion)
        moved = channels_first(motion[..., 2:4]) + self.shift(x)  # in cells of stride 8
        moved, correction = (
            F.interpolate(y, scale_factor=2.0, mode="bilinear") for y in (moved, self.out(x))
        )
        places = _coordinates(channels_last(moved))
        half_extent = places[-1, -1] + 0.5
        grid = (places - 2 * channels_last(moved)) / half_extent
        return (
            F.grid_sample(snapshot, grid, padding_mode="border", align_corners=False) + correction
        )


def from_metres(depth_m: Tensor, range_m: tuple[float, float]) -> Tensor:
    return 1 + (depth_m / range_m[1]).log() / math.log(range_m[1] / range_m[0])
