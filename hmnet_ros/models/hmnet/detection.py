"""The detection head, after YOLOX, and the meaning of its raw output."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from hmnet_ros.models.hmnet.architecture import (
    OBJECT,
    PYRAMID_LEVELS,
    Architecture,
    candidate_cells,
)
from hmnet_ros.models.hmnet.detail import Corrector, carried
from hmnet_ros.models.hmnet.layers import (
    chain,
    channels_first,
    channels_last,
    conv,
)
from hmnet_ros.models.hmnet.necks import FusedPyramid, StridedPyramid


class Towers(nn.Module):
    """The head of one pyramid level."""

    def __init__(self, arch: Architecture, classes: int) -> None:
        super().__init__()
        channels = arch.readout
        self.reg_conv = self._tower(channels, arch.tower_depth)
        self.cls_conv = self._tower(channels, arch.tower_depth) if arch.class_tower else None
        self.cls_pred = nn.Conv2d(channels, classes, 1)
        self.reg_pred = nn.Conv2d(channels, 4, 1)
        self.obj_pred = nn.Conv2d(channels, 1, 1)
        for layer in (self.cls_pred, self.obj_pred):
            layer.bias = nn.Parameter(torch.full((layer.out_channels,), -math.log(99)))

    @staticmethod
    def _tower(channels: int, depth: int) -> nn.Sequential:
        norms = (nn.BatchNorm2d(channels, eps=1e-3, momentum=0.03) for _ in range(depth))
        return nn.Sequential(
            *(chain(conv=conv(channels, channels), bn=bn, act=nn.SiLU()) for bn in norms)
        )

    def forward(self, x: Tensor) -> Tensor:
        box = self.reg_conv(x)
        if self.cls_conv is None:
            return fused_conv1x1(box, self.reg_pred, self.obj_pred, self.cls_pred).flatten(2)
        parts = fused_conv1x1(box, self.reg_pred, self.obj_pred), self.cls_pred(self.cls_conv(x))
        return torch.cat(parts, dim=1).flatten(2)


class SnapshotTowers(Towers):
    """From the encoder's pyramid to a candidate in each cell, both channels-last."""

    def __init__(self, arch: Architecture, classes: int) -> None:
        super().__init__(replace(arch, readout=arch.pyramid), classes)
        self.reg_pred.bias = nn.Parameter(torch.tensor([0.5, 0.5, 1.2, 1.2]))

    def forward(self, x: Tensor, *_: Tensor) -> Tensor:
        return super().forward(channels_first(x)).transpose(1, 2).reshape(*x.shape[:3], -1)


def fused_conv1x1(x: Tensor, *layers: Any) -> Tensor:
    """Several 1x1 convolutions of one map as one, as each alone would cost as much."""
    weights, biases = zip(*((layer.weight, layer.bias) for layer in layers), strict=True)
    return F.conv2d(x, torch.cat(weights), torch.cat(biases))


class DetectionHead(nn.Module):
    """From the visible readouts to raw candidates: (batch, candidates, 5 + classes)."""

    def __init__(self, arch: Architecture, classes: int) -> None:
        super().__init__()
        self.neck = (StridedPyramid if arch.levels == 1 else FusedPyramid)(arch.readout)
        self.levels = nn.ModuleList(Towers(arch, classes) for _ in range(PYRAMID_LEVELS))

    def forward(self, *readouts: Tensor) -> Tensor:
        pyramid = self.neck(*map(channels_first, readouts))
        raw = [towers(x) for towers, x in zip(self.levels, pyramid, strict=True)]
        return torch.cat(raw, dim=2).transpose(1, 2)


class CarryingHead(Corrector):
    """Carries a snapshot's candidates to where they are now, and lets the memories correct them.

    Untrained, it moves them by the measured flow and changes nothing else.
    """

    to_centre: Tensor

    def __init__(self, arch: Architecture, classes: int) -> None:
        super().__init__(arch, OBJECT + 1)
        channels = arch.readout
        self.reg_pred, self.obj_pred, self.cls_pred = (
            nn.Conv2d(channels, outputs, 1) for outputs in (OBJECT, 1, classes)
        )
        for layer in (self.reg_pred, self.obj_pred, self.cls_pred):
            for parameter in layer.parameters():
                nn.init.zeros_(parameter)
        self.register_buffer("to_centre", torch.eye(6, OBJECT + 1 + classes), persistent=False)
        self.to_centre[2:] = 0

    def forward(self, *inputs: Tensor) -> Tensor:
        """Takes the three readouts, the snapshot's candidates, and their origins and motion."""
        *readouts, snapshot, source, motion = inputs
        candidates = carried(snapshot, source)
        # Narrow maps are multiplied by padded matrices, as slicing them would cost more.
        weight = F.pad(self.evidence.weight / 4, (0, int(candidates.shape[-1]) - OBJECT - 1))
        x = self.mix(readouts, F.linear(candidates, weight, self.evidence.bias), motion)
        correction = channels_last(fused_conv1x1(x, self.reg_pred, self.obj_pred, self.cls_pred))
        return (candidates + motion @ self.to_centre + correction).flatten(1, 2)


def anchors(grid: tuple[int, int], stride: int, pyramid_levels: int = PYRAMID_LEVELS) -> Tensor:
    return torch.from_numpy(candidate_cells(grid, stride, pyramid_levels))


def decode_boxes(raw: Tensor, anchors: Tensor) -> Tensor:
    """Corners x1, y1, x2, y2 in pixels. Centres count from a cell's corner, not its middle."""
    stride = anchors[..., 2:]
    centre = (anchors[..., :2] + raw[..., :2]) * stride
    half = raw[..., 2:OBJECT].exp() * stride / 2
    return torch.cat([centre - half, centre + half], dim=-1)
