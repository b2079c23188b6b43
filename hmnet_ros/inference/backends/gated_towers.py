"""A detection head that works out classes only where there may be an object."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from hmnet_ros.inference.backends.winograd import Operator
from hmnet_ros.models.hmnet.architecture import OBJECT
from hmnet_ros.models.hmnet.detection import fused_conv1x1
from hmnet_ros.models.hmnet.layers import channels_last

_DENSE_SHARE = 0.2
"""Past this share of the cells, a whole Winograd convolution is faster than patches."""
_PATCHES = 64
"""Taken at a time, as oneDNN builds a kernel for each shape."""


class GatedTowers(nn.Module):
    """Stands in for packed :class:`~hmnet_ros.models.hmnet.detection.Towers`.

    No score exceeds its cell's object probability. Where that is below the threshold, the class
    logits are not computed, and mean nothing.
    """

    def __init__(self, towers: Any, score_threshold: Callable[[], float]) -> None:
        super().__init__()
        self._towers, self._score_threshold = towers, score_threshold
        self._on_patches = [layer.conv.on_patches() for layer in towers.cls_conv]
        self._warmed_up = False

    def forward(self, x: Tensor) -> Tensor:
        towers = self._towers
        if not self._warmed_up:  # or the first step that needs either way would have to prepare it
            towers.cls_conv(x)
            self._on_patches[0](torch.zeros(_PATCHES, 9 * x.shape[1]))
            self._warmed_up = True
        box = fused_conv1x1(towers.reg_conv(x), towers.reg_pred, towers.obj_pred)
        wanted = [box[:, OBJECT].sigmoid() >= 0.999 * self._score_threshold()]
        while len(wanted) < len(self._on_patches):  # a layer needs its neighbours in the one before
            wanted.insert(0, F.max_pool2d(wanted[0].float(), 3, 1, 1).bool())
        dense = sum(int(mask.sum()) > _DENSE_SHARE * mask.numel() for mask in wanted)
        for layer in towers.cls_conv[:dense]:
            x = layer(x)
        cells, known = channels_last(x).flatten(0, 2), torch.ones_like(wanted[0])
        classes = torch.zeros(1, towers.cls_pred.out_channels, *x.shape[2:])
        if wanted[-1].any():
            for i in range(dense, len(wanted)):
                cells = _convolve_at(self._on_patches[i], cells, known[0], wanted[i][0])
                cells, known = towers.cls_conv[i].act(cells), wanted[i]
            logits = F.linear(cells, towers.cls_pred.weight.flatten(1), towers.cls_pred.bias)
            channels_last(classes)[known] = logits
        return torch.cat([box, classes], dim=1).flatten(2)


def _convolve_at(on_patches: Operator, cells: Tensor, known: Tensor, wanted: Tensor) -> Tensor:
    """A 3x3 convolution with a row for each ``wanted`` cell, from one for each ``known`` cell."""
    row_of = F.pad(known.flatten().cumsum(0).view(known.shape) - 1, (1, 1, 1, 1), value=-1)
    around = row_of.unfold(0, 3, 1).unfold(1, 3, 1)[wanted].flatten(1)
    parts = []
    for rows in F.pad(around, (0, 0, 0, -len(around) % _PATCHES)).split(_PATCHES):
        patches = cells.numpy()[rows.numpy()]
        patches[rows.numpy() < 0] = 0  # past the map's edge
        parts.append(on_patches(torch.from_numpy(patches).flatten(1)))
    return torch.cat(parts)[: len(around)]
