"""A whole HMNet, with the facts that belong to its weights."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from hmnet_ros.models.hmnet.architecture import Architecture
from hmnet_ros.models.hmnet.backbone import Backbone, State
from hmnet_ros.models.hmnet.dense import DepthHead, SegmentationHead
from hmnet_ros.models.hmnet.detection import CarryingHead, DetectionHead, SnapshotTowers

_AUXILIARY_OUTPUTS = 12
"""The 11 classes of generated masks, and depth. They serve only in training."""


@dataclass(frozen=True)
class ModelSpec:
    """What it takes, besides the weights, to build a model and to use it rightly."""

    architecture: Architecture
    classes: tuple[str, ...]
    sensor: tuple[int, int]
    """Width and height that it was trained for."""
    trained_on: str
    task: str = "detection"
    score_threshold: float = 0.3
    nms_iou: float = 0.65
    depth_range_m: tuple[float, float] = (2.0, 80.0)
    lens: float = 0.0
    """The focal length over the width that it was trained for; 0 for any, or unknown."""
    grey_frames: bool = False
    """Whether an encoder for RGB has only ever seen grey."""
    image_mean: tuple[float, ...] = (96.0,)
    image_std: tuple[float, ...] = (64.0,)

    @property
    def uses_frames(self) -> bool:
        return self.architecture.image_channels > 0

    def scale(self, width: int, height: int) -> int:
        """The whole factor by which a large sensor is scaled down for the model."""
        return max(1, round(math.sqrt(width * height / math.prod(self.sensor))))

    def fit_frame(self, pixels: NDArray[np.uint8], width: int, height: int) -> NDArray[np.uint8]:
        """A grey or RGB frame at this size, and in grey if the model wants that."""
        image: NDArray[Any] = pixels
        if image.shape[:2] != (height, width):
            image = cv2.resize(pixels, (width, height), interpolation=cv2.INTER_LINEAR)
        if image.ndim == 3 and (self.architecture.image_channels == 1 or self.grey_frames):
            image = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
        return image

    def prepare_frame(self, pixels: NDArray[np.uint8], width: int, height: int) -> Tensor:
        """A grey or RGB frame of any size as the encoder wants it: (height, width, channels)."""
        channels = self.architecture.image_channels
        image: NDArray[Any] = self.fit_frame(pixels, width, height)
        if image.ndim == 2 and channels == 3:
            image = cv2.cvtColor(image, cv2.COLOR_GRAY2RGB)
        mean, std = np.array([self.image_mean, self.image_std], np.float32)
        return torch.from_numpy(
            (image.astype(np.float32).reshape(height, width, channels) - mean) / std
        )


class TaskHeads(NamedTuple):
    """How to build a task's layers, from the architecture and the number of classes."""

    head: Callable[[Architecture, int], nn.Module]
    snapshot_head: Callable[[Architecture, int], nn.Module] = lambda *_: nn.Identity()
    """With an image encoder, what runs on its pyramid once for each snapshot."""


def _detection_head(arch: Architecture, classes: int) -> nn.Module:
    return (CarryingHead if arch.pyramid else DetectionHead)(arch, classes)


HEADS = {
    "detection": TaskHeads(_detection_head, SnapshotTowers),
    "segmentation": TaskHeads(SegmentationHead),
    "depth": TaskHeads(lambda arch, _: DepthHead(arch)),
}


class HMNet(nn.Module):
    """The memories, which must take every step, and a head, which may run after any of them."""

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__()
        self.spec = spec
        arch, classes, task = spec.architecture, len(spec.classes), HEADS[spec.task]
        detail = None
        if arch.pyramid:
            detail = task.snapshot_head(arch, classes)
            self.auxiliary = nn.Linear(arch.pyramid, _AUXILIARY_OUTPUTS)
        self.backbone = Backbone(arch, detail)
        self.head = task.head(arch, classes)

    def forward(self, state: State) -> Tensor:
        """The head's raw output for the step that ``state`` took last."""
        return self.head(*self.backbone.readouts(state))
