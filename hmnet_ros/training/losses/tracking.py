"""The paper's tracking loss: focal, GIoU and 14 times L1."""

from __future__ import annotations

import torch
from torch import Tensor

from hmnet_ros.geometry.boxes import area, intersection

_L1_WEIGHT = 14


def score_target(boxes: Tensor, grid: int) -> Tensor:
    """A Gaussian at each box's cell, of CornerNet's radius. ``boxes`` are centre and size."""
    width, height = (boxes[:, 2:] * grid).T
    half_way = width + height
    radius = (((1.96 * half_way**2 + 3.36 * width * height).sqrt() - 1.4 * half_way) / 2).floor()
    away = torch.arange(grid, device=boxes.device) - (boxes[:, :2, None] * grid).round()
    radius = radius[:, None, None]
    bells = (-18 * (away / (2 * radius + 1)) ** 2).exp() * (away.abs() <= radius)
    return bells[:, 1, :, None] * bells[:, 0, None, :]


def _corners(centre: Tensor, size: Tensor) -> Tensor:
    return torch.cat([centre - size / 2, centre + size / 2], -1)


def generalised_iou(a: Tensor, b: Tensor) -> Tensor:
    shared = intersection(a, b)
    union = area(a) + area(b) - shared
    hull = torch.cat([a.minimum(b)[..., :2], a.maximum(b)[..., 2:]], -1)
    return shared / union + union / area(hull) - 1


def tracking_loss(maps: Tensor, boxes: Tensor, present: Tensor) -> dict[str, Tensor]:
    """The box terms are taken at the four cells around the true centre, where the peak will be.

    Args:
        maps: The network's output.
        boxes: Centre and size, as fractions of the search crop.
        present: Whether the target is in the crop. If not, every score should be zero.
    """
    grid, score = maps.shape[-1], maps[:, 0]
    target = score_target(boxes, grid) * present[:, None, None]
    hit = -((1 - score) ** 2) * score.log()
    miss = -((1 - target) ** 4) * score**2 * (1 - score).log()
    count = present.sum().clamp(min=1)

    image, boxes = present.nonzero(), boxes[present, None]
    steps = torch.tensor([(0, 0), (0, 1), (1, 0), (1, 1)], device=maps.device)
    cells = ((boxes[..., :2] * grid).long() + steps).clamp(0, grid - 1)
    chosen = maps[image, :, cells[..., 1], cells[..., 0]]
    found = _corners((cells + chosen[..., 3:]) / grid, chosen[..., 1:3])
    true = _corners(boxes[..., :2], boxes[..., 2:]).clamp(0, 1)
    return {
        "focal": torch.where(target == 1, hit, miss).sum() / count,
        "giou": (1 - generalised_iou(found, true)).mean(1).sum() / count,
        "l1": _L1_WEIGHT * (found - true).abs().mean((1, 2)).sum() / count,
    }
