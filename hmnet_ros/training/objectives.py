"""Each task's labels and loss, as the training loop sees them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from hmnet_ros.models.hmnet import HMNet, ModelSpec
from hmnet_ros.models.hmnet.dense import SegmentationHead
from hmnet_ros.models.hmnet.detection import anchors
from hmnet_ros.models.hmnet.layers import channels_first
from hmnet_ros.training.clips import MAP_STRIDE, Stream
from hmnet_ros.training.dense_losses import UNLABELLED, depth_loss, overlap_loss, segmentation_loss
from hmnet_ros.training.detection_loss import detection_loss

_OVERLAP_WEIGHT = 2.0


def truth(stream: Stream, spec: ModelSpec) -> Any:
    """The label of a stream's last step."""
    if spec.task == "detection":
        return stream.labels()
    surfaces, depth_m = stream.maps()
    return surfaces if spec.task == "segmentation" else depth_m


def loss_terms(
    model: HMNet, readouts: Sequence[Tensor], labels: Sequence[Any], balance: float
) -> dict[str, Tensor]:
    """Run the head on a batch of readouts, and compare it with their labels.

    Args:
        model: Whose head and task.
        readouts: One batch for each level.
        labels: From :func:`truth`, one for each image.
        balance: Weighs a segmentation class by its share of the batch, to the minus this power.
            Any also adds the overlap loss.
    """
    spec, raw = model.spec, model.head(*readouts)
    _, rows, columns, _ = readouts[0].shape
    stride = spec.architecture.stride
    auxiliary = raw
    if isinstance(model.head, SegmentationHead):
        auxiliary = model.head.auxiliary(channels_first(readouts[0]))
    with torch.autocast(raw.device.type, enabled=False):
        if spec.task == "detection":
            return detection_loss(raw, anchors((rows, columns), stride).to(raw.device), labels)
        maps = torch.from_numpy(np.stack(labels)).to(raw.device)
        right = columns * stride // MAP_STRIDE - maps.shape[2]
        overhang = 0, right, 0, rows * stride // MAP_STRIDE - maps.shape[1]
        if spec.task == "depth":
            return depth_loss(raw, F.pad(maps, overhang, value=torch.inf), spec.depth_range_m)
        shares = maps.flatten().bincount(minlength=len(spec.classes)) / maps.numel()
        weights = (shares + 0.005) ** -balance
        maps = F.pad(maps, overhang, value=UNLABELLED)
        terms = segmentation_loss(raw, auxiliary, maps, weights)
        return terms | ({"overlap": _OVERLAP_WEIGHT * overlap_loss(raw, maps)} if balance else {})
