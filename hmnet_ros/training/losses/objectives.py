"""Runs an HMNet's head or image layers on a batch, and gives the loss terms by name."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from hmnet_ros.datasets.labels import Labels
from hmnet_ros.datasets.maps import UNLABELLED
from hmnet_ros.errors import RecordingError
from hmnet_ros.models.hmnet import HMNet
from hmnet_ros.models.hmnet.dense import SegmentationHead
from hmnet_ros.models.hmnet.detection import anchors
from hmnet_ros.models.hmnet.layers import channels_first
from hmnet_ros.training import distributed
from hmnet_ros.training.losses.dense import (
    cross_entropy,
    depth_loss,
    log_depth_loss,
    overlap_loss,
    pixel_weights,
    segmentation_loss,
    sky_loss,
)
from hmnet_ros.training.losses.detection import detection_loss
from hmnet_ros.training.settings import LossSettings

_OVERLAP_WEIGHT = 2.0
_AUXILIARY_WEIGHT = 0.15

Terms = dict[str, Tensor]
Sensor = tuple[int, int]
Objective = Callable[
    [HMNet, Sequence[Tensor], Sequence[Any], Sensor, LossSettings], tuple[Terms, int]
]
"""A task's loss terms, and the number of things (boxes, pixels, images) that they are means of."""


def head_terms(
    objective: Objective,
    model: HMNet,
    readouts: Sequence[Tensor],
    labels: Sequence[Any],
    sensor: Sensor,
    settings: LossSettings,
) -> Terms:
    """Run the head on a batch of readouts, and compare its output with their labels.

    Under ``torchrun``, each process's terms are weighted by its share of the labelled things, so
    that the mean of the processes' gradients is the gradient of the whole batch.

    Args:
        objective: That of the model's task.
        model: The model in training.
        readouts: One batch for each memory.
        labels: One for each image, of which there may be none. Maps may be subsampled evenly.
        sensor: The width and height that the labels cover.
        settings: Those of the loss.
    """
    terms, count = objective(model, readouts, labels, sensor, settings) if labels else ({}, 0)
    device = next(model.parameters()).device
    mean_count = distributed.averaged(torch.tensor(float(count), device=device))
    mean_count = mean_count.clamp(min=1 / distributed.world_size())
    return {name: term * max(count, 1) / mean_count for name, term in terms.items()}


def detection_terms(
    model: HMNet,
    readouts: Sequence[Tensor],
    labels: Sequence[Labels],
    sensor: Sensor,
    settings: LossSettings,
) -> tuple[Terms, int]:
    arch, raw = model.spec.architecture, model.head(*readouts)
    with torch.autocast(raw.device.type, enabled=False):
        cells = anchors(arch.head_grid(*sensor), arch.head_stride, arch.candidate_levels)
        return detection_loss(raw, cells.to(raw.device), labels)


def segmentation_terms(
    model: HMNet,
    readouts: Sequence[Tensor],
    labels: Sequence[NDArray[Any]],
    sensor: Sensor,
    settings: LossSettings,
) -> tuple[Terms, int]:
    raw, auxiliary = model.head(*readouts), None
    if isinstance(model.head, SegmentationHead):
        auxiliary = model.head.auxiliary(channels_first(readouts[0]))
    return _mask_terms(model, raw, labels, sensor, settings, auxiliary)


def _mask_terms(
    model: HMNet,
    raw: Tensor,
    labels: Sequence[NDArray[Any]],
    sensor: Sensor,
    settings: LossSettings,
    auxiliary: Tensor | None = None,
) -> tuple[Terms, int]:
    classes = len(model.spec.classes)
    with torch.autocast(raw.device.type, enabled=False):
        maps = torch.from_numpy(np.stack(labels)).to(raw.device)
        pixels = maps.flatten().bincount(minlength=UNLABELLED)[:UNLABELLED]
        if pixels[classes:].any():
            raise RecordingError(
                f"a class mask holds the value {int(pixels.nonzero().max())}, but the model's "
                f"{classes} classes are numbered from 0, and {UNLABELLED} marks unlabelled pixels"
            )
        if not pixels.any():
            return {}, 0
        maps = _padded_to_cells(maps, model, sensor, UNLABELLED)
        weights = pixel_weights(maps, classes, settings.class_balance)
        terms = segmentation_loss(raw, auxiliary, maps, weights)
        return terms | _overlap_term(raw, maps, settings), int(pixels.sum())


def depth_terms(
    model: HMNet,
    readouts: Sequence[Tensor],
    labels: Sequence[NDArray[Any]],
    sensor: Sensor,
    settings: LossSettings,
) -> tuple[Terms, int]:
    return _depth_terms(model, model.head(*readouts), labels, sensor, settings)


def _depth_terms(
    model: HMNet,
    raw: Tensor,
    labels: Sequence[NDArray[Any]],
    sensor: Sensor,
    settings: LossSettings,
) -> tuple[Terms, int]:
    range_m = model.spec.depth_range_m
    with torch.autocast(raw.device.type, enabled=False):
        maps = torch.from_numpy(np.stack(labels)).to(raw.device)
        maps = _padded_to_cells(maps, model, sensor, torch.nan)
        loss = log_depth_loss if model.spec.architecture.decoder else depth_loss
        terms = loss(raw, maps, range_m)
        if settings.sky_weight:
            terms["sky"] = settings.sky_weight * sky_loss(raw, maps, range_m)
        return terms, len(maps)


def _padded_to_cells(maps: Tensor, model: HMNet, sensor: Sensor, value: float) -> Tensor:
    """Extend (images, height, width) labels to the head's grid, which may overhang the sensor."""
    arch = model.spec.architecture
    rows, columns = arch.head_grid(*sensor)
    cell = arch.head_stride // round(sensor[0] / maps.shape[2])
    overhang = 0, columns * cell - maps.shape[2], 0, rows * cell - maps.shape[1]
    return F.pad(maps, overhang, value=value)


def still_terms(model: HMNet, frames: Tensor, maps: Tensor, settings: LossSettings) -> Terms:
    """The segmentation loss of the frame detail branch alone, on normalised frames."""
    detail = model.backbone.details[model.spec.task](frames)
    raw = model.head.get_submodule("still")(channels_first(detail))
    with torch.autocast(raw.device.type, enabled=False):
        weights = pixel_weights(maps, len(model.spec.classes), settings.class_balance)
        return {"labels": cross_entropy(raw, maps, weights)} | _overlap_term(raw, maps, settings)


def snapshot_terms(
    model: HMNet,
    images: tuple[Tensor, Tensor],
    boxes: Sequence[Labels] | None,
    maps: Mapping[int, tuple[NDArray[np.uint8], NDArray[np.float32]]],
) -> Terms:
    """The loss of the image encoder alone, on a batch of frames and event surfaces.

    ``boxes`` is None for a model that does not detect. ``maps`` holds the class mask and the depth
    of the images that have them, by index. They train an auxiliary head, which keeps a detector's
    encoder fit for segmentation and depth.
    """
    pyramid, *features = model.get_submodule("backbone.encoder")(*images)
    raw = model.backbone.details[model.spec.task](pyramid, *features)
    dense = channels_first(model.get_submodule("auxiliary")(pyramid[list(maps)]))
    with torch.autocast(raw.device.type, enabled=False):
        terms: Terms = {}
        if boxes is not None:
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


_MAP_TERMS = {"segmentation": _mask_terms, "depth": _depth_terms}


def decoder_terms(
    model: HMNet,
    images: tuple[Tensor, Tensor],
    labels: Sequence[NDArray[Any]],
    settings: LossSettings,
) -> Terms:
    """The loss of a task's snapshot decoder, on a batch of frames and event surfaces."""
    task, (height, width) = model.spec.task, images[0].shape[1:3]
    raw = model.backbone.details[task](*model.get_submodule("backbone.encoder")(*images))
    return _MAP_TERMS[task](model, raw, labels, (width, height), settings)[0]


def _overlap_term(raw: Tensor, maps: Tensor, settings: LossSettings) -> Terms:
    return {"overlap": _OVERLAP_WEIGHT * overlap_loss(raw, maps)} if settings.class_balance else {}
