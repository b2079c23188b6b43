"""A whole HMNet, with the facts that belong to its weights."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from hmnet_ros.models.hmnet.architecture import Architecture
from hmnet_ros.models.hmnet.backbone import Backbone, State
from hmnet_ros.models.hmnet.dense import DepthHead, SegmentationHead, SnapshotDecoder, WarpingHead
from hmnet_ros.models.hmnet.detail import FrameDetail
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
    """A depth head gives metres for a focal length of this many of ``sensor``'s widths, and depth
    goes with the focal length. 0 marks a model that was trained on the camera that it serves."""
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


Layers = tuple[nn.Module | None, nn.Module]
"""What reads a frame once, if anything does, and the head that may run after any step."""


class _PyramidAlone(nn.Module):
    def forward(self, pyramid: Tensor, *_: Tensor) -> Tensor:
        return pyramid


def _frame_reader(arch: Architecture) -> nn.Module | None:
    if arch.pyramid:
        return _PyramidAlone()
    return FrameDetail(arch) if arch.detail else None


def _detection_layers(arch: Architecture, classes: int) -> Layers:
    if arch.pyramid:
        return SnapshotTowers(arch, classes), CarryingHead(arch, classes)
    return None, DetectionHead(arch, classes)


def _segmentation_layers(arch: Architecture, classes: int) -> Layers:
    if arch.decoder:
        return SnapshotDecoder(arch, classes, arch.decoder), WarpingHead(arch, classes)
    return _frame_reader(arch), SegmentationHead(arch, classes)


def _depth_layers(arch: Architecture, _: int) -> Layers:
    if arch.decoder:  # depth is smoother than labels, and needs fewer channels
        return SnapshotDecoder(arch, 1, arch.decoder * 2 // 3), WarpingHead(arch, 1)
    return _frame_reader(arch), DepthHead(arch)


HEADS: dict[str, Callable[[Architecture, int], Layers]] = {
    "detection": _detection_layers,
    "segmentation": _segmentation_layers,
    "depth": _depth_layers,
}
"""How to build each task's layers, from the architecture and the number of classes."""


class HMNet(nn.Module):
    """The memories, which must take every step, and heads, which may run after any of them.

    It takes one spec for each head. They differ only in what belongs to their tasks.
    """

    def __init__(self, *specs: ModelSpec) -> None:
        super().__init__()
        self.specs = {spec.task: spec for spec in specs}
        arch = self.spec.architecture
        layers = {spec.task: HEADS[spec.task](arch, len(spec.classes)) for spec in specs}
        if arch.pyramid:
            self.auxiliary = nn.Linear(arch.pyramid, _AUXILIARY_OUTPUTS)
        details = {task: detail for task, (detail, _) in layers.items() if detail is not None}
        self.backbone = Backbone(arch, details)
        self.heads = nn.ModuleDict({task: head for task, (_, head) in layers.items()})

    @property
    def spec(self) -> ModelSpec:
        """That of the first head."""
        return next(iter(self.specs.values()))

    @property
    def head(self) -> nn.Module:
        """The first head."""
        return self.heads[self.spec.task]

    def with_tasks(self, tasks: Sequence[str]) -> HMNet:
        """Drop the other heads, and put these in this order. Returns the model itself."""
        self.specs = {task: self.specs[task] for task in tasks}
        self.heads = nn.ModuleDict({task: self.heads[task] for task in tasks})
        details = self.backbone.details
        self.backbone.details = nn.ModuleDict({t: details[t] for t in tasks if t in details})
        return self.train(self.training)

    def forward(self, state: State, task: str | None = None) -> Tensor:
        """A head's raw output for the step that ``state`` took last. The default is the first."""
        task = task or self.spec.task
        return self.heads[task](*self.backbone.readouts(state, task))
