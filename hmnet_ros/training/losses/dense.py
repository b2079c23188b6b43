"""Losses for segmentation and depth. Predictions are resized to their targets."""

from __future__ import annotations

import math
from itertools import product

import torch
import torch.nn.functional as F
from torch import Tensor

from hmnet_ros.datasets.maps import UNLABELLED
from hmnet_ros.models.hmnet.dense import from_metres
from hmnet_ros.models.hmnet.layers import resize

_MARGIN = 0.02
"""Targets keep this far from the ends of the range, which a sigmoid never reaches."""
_FAR_WEIGHT = 0.4
_SKEW = 0.3
_SOBEL = torch.tensor([[-1.0, 0, 1], [-2, 0, 2], [-1, 0, 1]])


def pixel_weights(labels: Tensor, classes: int, balance: float) -> Tensor:
    """Favours classes that are rare in the batch, and things that are small or thin.

    A pixel's weight is its class's share of the batch, times the square of its share of the
    surroundings, to the power of minus ``balance``.
    """
    own = labels[:, None] == torch.arange(classes, device=labels.device)[:, None, None]
    shares = own.float().mean((0, 2, 3), keepdim=True) + 0.005
    blocks = F.avg_pool2d(own.float(), 4, ceil_mode=True)
    around = resize(F.avg_pool2d(blocks, 5, 1, 2, count_include_pad=False), like=own) + 0.01
    return (shares * around**2).where(own, 0).sum(1).clamp(min=1e-9) ** -balance * own.any(1)


def cross_entropy(logits: Tensor, labels: Tensor, weights: Tensor | None) -> Tensor:
    resized = resize(logits.float(), like=labels[:, None])
    losses = F.cross_entropy(resized, labels.long(), ignore_index=UNLABELLED, reduction="none")
    weights = labels != UNLABELLED if weights is None else weights
    return (losses * weights).sum() / weights.sum()


def segmentation_loss(
    logits: Tensor, auxiliary: Tensor | None, labels: Tensor, weights: Tensor | None = None
) -> dict[str, Tensor]:
    """The paper's cross-entropy of both heads. ``labels`` is (images, height, width)."""
    terms = {"labels": cross_entropy(logits, labels, weights)}
    if auxiliary is not None:
        terms["auxiliary"] = 0.4 * cross_entropy(auxiliary, labels, weights)
    return terms


def overlap_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """One minus the batch's mean soft IoU, in which a rare class counts as much as a common one."""
    labelled = (labels != UNLABELLED)[:, None]
    probabilities = resize(logits.float(), like=labelled).softmax(1) * labelled
    true = labels[:, None] == torch.arange(logits.shape[1], device=labels.device)[:, None, None]
    shared = (probabilities * true).sum((0, 2, 3))
    either = probabilities.sum((0, 2, 3)) + true.sum((0, 2, 3)) - shared
    return 1 - ((shared + 1) / (either + 1)).mean()


def depth_loss(raw: Tensor, depth_m: Tensor, range_m: tuple[float, float]) -> dict[str, Tensor]:
    """The scale-invariant and the gradient term, over the pixels whose depth is in range."""
    depth_m = depth_m[:, None].float()
    valid = (depth_m >= range_m[0]) & (depth_m <= range_m[1])
    target = from_metres(depth_m.where(valid, range_m[1]), range_m)
    error = (resize(raw.float(), like=target).sigmoid() - target) * valid
    pixels = valid.sum((1, 2, 3)).clamp(min=1)
    invariant = error.square().sum((1, 2, 3)) / pixels - 0.5 * (error.sum((1, 2, 3)) / pixels) ** 2

    kernels = torch.stack([_SOBEL, _SOBEL.T])[:, None].to(error)
    slopes = [
        F.conv2d(F.avg_pool2d(error, scale), kernels).abs().sum(1).flatten() for scale in (1, 2, 4)
    ]
    return {"depth": invariant.mean(), "gradient": 0.25 * torch.cat(slopes).mean()}


def skewed(error: Tensor) -> Tensor:
    """The size of an error of log depth. Too far costs more, as it does in metres and on a road."""
    return error.abs() + _SKEW * error


def log_depth_loss(raw: Tensor, depth_m: Tensor, range_m: tuple[float, float]) -> dict[str, Tensor]:
    """Absolute errors of log depth and of its slopes, which a teacher's blunders sway little.

    Depths beyond the range, such as the sky's, are drawn to its far end.
    """
    depth_m = depth_m[:, None].float()
    known, span = depth_m > 0, math.log(range_m[1] / range_m[0])
    target = from_metres(depth_m.where(known, range_m[1]), range_m).clamp(_MARGIN, 1 - _MARGIN)
    error = span * (resize(raw.float(), like=target).sigmoid() - target)
    weights = known * torch.where(depth_m < range_m[1], 1.0, _FAR_WEIGHT)
    slopes = error.new_zeros(())
    for stride, axis in product((1, 4), (2, 3)):
        errors, counts = (x[..., ::stride, ::stride] for x in (error, known))
        both = counts.narrow(axis, 1, counts.shape[axis] - 1) & ~counts.diff(dim=axis)
        slopes = slopes + (errors.diff(dim=axis).abs() * both).mean()
    return {"depth": (skewed(error) * weights).mean(), "gradient": 0.3 * slopes}


def sky_loss(raw: Tensor, depth_m: Tensor, range_m: tuple[float, float]) -> Tensor:
    """Pulls pixels beyond the range to its far end. The paper's loss leaves them unsupervised."""
    beyond = (depth_m > range_m[1])[:, None]
    return ((1 - resize(raw.float(), like=beyond).sigmoid()).square() * beyond).mean()
