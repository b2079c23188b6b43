"""The heads that answer for every pixel: segmentation and depth."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray
from torch import Tensor, nn

from hmnet_ros.models.hmnet.architecture import Architecture
from hmnet_ros.models.hmnet.detail import carried
from hmnet_ros.models.hmnet.layers import (
    chain,
    channels_first,
    channels_last,
    conv,
    doubled,
    group_norm,
)
from hmnet_ros.models.hmnet.necks import FusedPyramid, NoPyramid, TopDownPyramid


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


def to_metres(logits: NDArray[np.float32], range_m: tuple[float, float]) -> NDArray[np.float32]:
    """In NumPy, as the last bit of torch's sigmoid depends on its number of threads."""
    normalised = (np.tanh(logits / 2) + 1) / 2
    return range_m[1] * np.exp(math.log(range_m[1] / range_m[0]) * (normalised - 1))


def from_metres(depth_m: Tensor, range_m: tuple[float, float]) -> Tensor:
    return 1 + (depth_m / range_m[1]).log() / math.log(range_m[1] / range_m[0])
