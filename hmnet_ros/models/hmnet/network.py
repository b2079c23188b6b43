"""A whole HMNet, with the facts that belong to its weights."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from torch import Tensor, nn

from hmnet_ros.models.hmnet.architecture import Architecture, ModelSpec
from hmnet_ros.models.hmnet.backbone import Backbone
from hmnet_ros.models.hmnet.dense import DepthHead, SegmentationHead, SnapshotDecoder, WarpingHead
from hmnet_ros.models.hmnet.detail import FrameDetail
from hmnet_ros.models.hmnet.detection import CarryingHead, DetectionHead, SnapshotTowers
from hmnet_ros.models.hmnet.schedule import State

_AUXILIARY_OUTPUTS = 12
"""The 11 classes of generated masks, and depth. They serve only in training."""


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
