"""Each task's loss, as the training loop sees it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from hmnet_ros.datasets.labels import Labels
from hmnet_ros.errors import RecordingError
from hmnet_ros.models.hmnet import HMNet
from hmnet_ros.models.hmnet.dense import SegmentationHead
from hmnet_ros.models.hmnet.detection import anchors
from hmnet_ros.models.hmnet.layers import channels_first
from hmnet_ros.training import distributed
from hmnet_ros.training.losses.dense import (
    UNLABELLED,
    class_weights,
    cross_entropy,
    depth_loss,
    overlap_loss,
    segmentation_loss,
    sky_loss,
)
from hmnet_ros.training.losses.detection import detection_loss
from hmnet_ros.training.recipe import Recipe

_OVERLAP_WEIGHT = 2.0
_AUXILIARY_WEIGHT = 0.15


def loss_terms(
    model: HMNet,
    readouts: Sequence[Tensor],
    labels: Sequence[Any],
    sensor: tuple[int, int],
    recipe: Recipe,
) -> dict[str, Tensor]:
    """Run the head on a batch of readouts, and compare it with their labels.

    Each process of a ``torchrun`` weighs in by its share of what the loss is a mean over, so that
    the mean of their gradients is that of one whole batch.

    Args:
        model: Whose head and task.
        readouts: One batch for each level.
        labels: One for each image, of which there may be none. Maps may be thinned out evenly.
        sensor: The width and height that the labels cover.
        recipe: Its ``class_balance`` weighs a segmentation class by its share of the batch, to the
            minus that power, and any also adds the overlap loss.
    """
    terms, count = _own_terms(model, readouts, labels, sensor, recipe) if labels else ({}, 0)
    device = next(model.parameters()).device
    mean_count = distributed.averaged(torch.tensor(float(count), device=device))
    mean_count = mean_count.clamp(min=1 / distributed.count())
    return {name: term * max(count, 1) / mean_count for name, term in terms.items()}


def _own_terms(
    model: HMNet,
    readouts: Sequence[Tensor],
    labels: Sequence[Any],
    sensor: tuple[int, int],
    recipe: Recipe,
) -> tuple[dict[str, Tensor], int]:
    spec, raw = model.spec, model.head(*readouts)
    rows, columns = spec.architecture.head_grid(*sensor)
    stride = spec.architecture.head_stride
    auxiliary = raw
    if isinstance(model.head, SegmentationHead):
        auxiliary = model.head.auxiliary(channels_first(readouts[0]))
    with torch.autocast(raw.device.type, enabled=False):
        if spec.task == "detection":
            cells = anchors((rows, columns), stride, spec.architecture.candidate_levels)
            return detection_loss(raw, cells.to(raw.device), labels)
        maps = torch.from_numpy(np.stack(labels)).to(raw.device)
        cell = stride // round(sensor[0] / maps.shape[2])
        overhang = 0, columns * cell - maps.shape[2], 0, rows * cell - maps.shape[1]
        if spec.task == "depth":
            padded = F.pad(maps, overhang, value=torch.nan)
            terms = depth_loss(raw, padded, spec.depth_range_m)
            if recipe.sky_weight:
                terms["sky"] = recipe.sky_weight * sky_loss(raw, padded, spec.depth_range_m)
            return terms, len(maps)
        pixels = maps.flatten().bincount(minlength=UNLABELLED)[:UNLABELLED]
        if pixels[len(spec.classes) :].any():
            raise RecordingError(f"a label holds a value past the {len(spec.classes)} classes")
        if not pixels.any():
            return {}, 0
        weights = class_weights(maps, len(spec.classes), recipe.class_balance)
        maps = F.pad(maps, overhang, value=UNLABELLED)
        terms = segmentation_loss(raw, auxiliary, maps, weights)
        return terms | _overlap_term(raw, maps, recipe), int(pixels.sum())


def still_terms(model: HMNet, frames: Tensor, maps: Tensor, recipe: Recipe) -> dict[str, Tensor]:
    """The loss of what the frame detail alone makes of some normalised frames."""
    detail, still = model.get_submodule("backbone.detail"), model.get_submodule("head.still")
    raw = still(channels_first(detail(frames)))
    with torch.autocast(raw.device.type, enabled=False):
        weights = class_weights(maps, len(model.spec.classes), recipe.class_balance)
        return {"labels": cross_entropy(raw, maps, weights)} | _overlap_term(raw, maps, recipe)


def snapshot_terms(
    model: HMNet,
    images: tuple[Tensor, Tensor],
    boxes: Sequence[Labels],
    maps: Mapping[int, tuple[NDArray[np.uint8], NDArray[np.float32]]],
) -> dict[str, Tensor]:
    """The loss of what the image encoder alone makes of some frames and event surfaces.

    ``maps`` has the class mask and the depth of those images that have any. They are not the
    detector's task, but keep its encoder fit for segmentation and depth.
    """
    pyramid, _ = model.get_submodule("backbone.encoder")(*images)
    raw = model.get_submodule("backbone.detail")(pyramid)
    dense = channels_first(model.get_submodule("auxiliary")(pyramid[list(maps)]))
    with torch.autocast(raw.device.type, enabled=False):
        terms: dict[str, Tensor] = {}
        if model.spec.task == "detection":
            cells = anchors(raw.shape[1:3], model.spec.architecture.head_stride, 1).to(raw.device)
            terms, _ = detection_loss(raw.flatten(1, 2), cells, boxes)
        if maps:
            labels, depth_m = (
                torch.from_numpy(np.stack(each)).to(raw.device)
                for each in zip(*maps.values(), strict=True)
            )
            terms["labels"] = _AUXILIARY_WEIGHT * cross_entropy(dense[:, :-1], labels, None)
            terms["depth"] = depth_loss(dense[:, -1:], depth_m, model.spec.depth_range_m)["depth"]
    return terms


def _overlap_term(raw: Tensor, maps: Tensor, recipe: Recipe) -> dict[str, Tensor]:
    return {"overlap": _OVERLAP_WEIGHT * overlap_loss(raw, maps)} if recipe.class_balance else {}
