"""How each of HMNet's tasks is scored. A new task adds a class here, and a row to the table."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np

from hmnet_ros.datasets import LabelledSequence
from hmnet_ros.datasets.classes import class_ids, detections_in_classes
from hmnet_ros.datasets.labels import Labels, label_objects, large_enough, select_detections
from hmnet_ros.datasets.maps import UNLABELLED, reindexed_mask
from hmnet_ros.datasets.pictures import LabelledPicture
from hmnet_ros.evaluation.metrics import (
    GEN1_SIZES,
    DepthScore,
    DetectionScore,
    Score,
    SegmentationScore,
)
from hmnet_ros.events import MS, STEP_NS
from hmnet_ros.inference import Depth, Detections, Result, Segmentation
from hmnet_ros.models.hmnet import ModelSpec
from hmnet_ros.simulation.world.scene import CLASSES, SURFACES, Scene, View

_GEN1_SKIPPED_NS = 500 * MS
"""GEN1's toolbox scores nothing in the first half second of a recording."""

Pairs = Iterator[tuple[Any, Result]]
"""Labels, each with the result that it is compared with."""


class DatasetProtocol(NamedTuple):
    """The rules by which a dataset is scored."""

    reset_s: int = 10**8
    """The model's memories are reset at this interval."""
    skipped_ns: int = 0
    """Depth labels that come sooner than this after the sequence's first label are not scored."""
    gen1_matching: bool = False
    """Whether boxes are filtered and matched in time as GEN1's toolbox does it."""
    reach_ns: int = STEP_NS
    """A result that is further than this from a label's time is never compared with it."""
    per_sequence: bool = False
    """Whether each sequence has a report of its own."""
    every_pixel: bool = False
    """Whether a mask's unlabelled pixels, and masks that fall in a warm-up, count as wrong."""
    run_up_s: int | None = None
    """If set, the model runs only from this long before the first label until the last."""


@dataclass(frozen=True)
class TaskEvaluation(ABC):
    """What differs between tasks when a model is scored."""

    spec: ModelSpec
    """Gives the classes or the depth range that are scored."""
    min_sizes: tuple[int, int] = GEN1_SIZES
    """The smallest diagonal and side of the boxes that are scored in generated scenes."""

    scene_classes: ClassVar[tuple[str, ...]] = ()
    """The classes of generated scenes."""
    has_baseline: ClassVar[bool] = True
    """Whether generated scenes are also scored with a fixed result."""
    tries_dark_frames: ClassVar[bool] = False
    """Whether generated scenes are also scored with frames that are too dark to use."""

    def accepts(self, model: ModelSpec) -> bool:
        """Whether a model of this task can be scored. One class in common is enough."""
        return not self.spec.classes or bool(
            (class_ids(model.classes, self.spec.classes) >= 0).any()
        )

    def in_scored_classes(self, result: Any, model: ModelSpec) -> Result:
        """An accepted model's result, with class ids that index the classes that are scored."""
        return result

    @abstractmethod
    def generated_score(self) -> Score:
        """An empty score for generated scenes."""

    @abstractmethod
    def generated_label(self, scene: Scene, view: View) -> Any:
        """The ground truth of a rendered view."""

    def tally(self, view: View) -> Any:
        """What one view adds to the total from which :meth:`baseline` is made."""
        return 0

    def baseline(self, total: Any) -> Result | None:
        """The best fixed result for the tallied views, which a model must beat."""
        return None

    def dataset_score(self, protocol: DatasetProtocol) -> Score:
        """An empty score for a dataset of recordings."""
        return self.generated_score()

    @abstractmethod
    def picture_pair(
        self, picture: LabelledPicture, result: Any, scale: float
    ) -> tuple[Any, Result]:
        """A picture's label and its result. ``scale`` takes its pixels to the sensor's."""

    @abstractmethod
    def pairs(
        self, sequence: LabelledSequence, results: Iterator[Any], protocol: DatasetProtocol
    ) -> Pairs:
        """Match a sequence's labels with the model's results, which have gaps in each warm-up."""


class DetectionEvaluation(TaskEvaluation):
    scene_classes, has_baseline, tries_dark_frames = CLASSES, False, True

    def in_scored_classes(self, result: Detections, model: ModelSpec) -> Detections:
        return detections_in_classes(result, model.classes, self.spec.classes)

    def generated_score(self) -> Score:
        return DetectionScore(self.spec.classes, self.min_sizes)

    def generated_label(self, scene: Scene, view: View) -> Labels:
        height, width = view.brightness.shape
        return label_objects(
            view.boxes, scene.class_ids, view.visible, (width, height), *self.min_sizes
        )

    def dataset_score(self, protocol: DatasetProtocol) -> Score:
        return DetectionScore(self.spec.classes, (0, 0))

    def picture_pair(
        self, picture: LabelledPicture, result: Detections, scale: float
    ) -> tuple[Labels, Detections]:
        """Box sizes are measured on the sensor."""
        boxes, ids, ignored = picture.labels
        boxes = boxes * picture.scale * scale
        labels = Labels(boxes, ids, ignored | ~large_enough(boxes, *self.min_sizes))
        return labels, replace(result, boxes=result.boxes * scale)

    def pairs(
        self, sequence: LabelledSequence, results: Iterator[Any], protocol: DatasetProtocol
    ) -> Pairs:
        """A label that falls in a warm-up is left out."""
        if protocol.gen1_matching:
            return _gen1_pairs(sequence, results, protocol.reach_ns)
        return ((sequence.label(i), result) for i, result in _by_step(sequence, results) if result)


class SegmentationEvaluation(TaskEvaluation):
    scene_classes = SURFACES

    def in_scored_classes(self, result: Segmentation, model: ModelSpec) -> Segmentation:
        ids = class_ids(model.classes, self.spec.classes)
        return replace(result, labels=reindexed_mask(result.labels, ids))

    def generated_score(self) -> Score:
        return SegmentationScore(self.spec.classes)

    def generated_label(self, scene: Scene, view: View) -> Any:
        return view.surfaces

    def tally(self, view: View) -> Any:
        return view.surfaces == np.arange(len(self.spec.classes))[:, None, None]

    def baseline(self, total: Any) -> Segmentation:
        """Each pixel's most common class."""
        return Segmentation(0, total.argmax(0).astype(np.uint8))

    def dataset_score(self, protocol: DatasetProtocol) -> Score:
        return SegmentationScore(self.spec.classes, skip_unlabelled=not protocol.every_pixel)

    def picture_pair(
        self, picture: LabelledPicture, result: Segmentation, scale: float
    ) -> tuple[Any, Segmentation]:
        return picture.read_map(result.task), result

    def pairs(
        self, sequence: LabelledSequence, results: Iterator[Any], protocol: DatasetProtocol
    ) -> Pairs:
        no_class = np.full(sequence.sensor[::-1], UNLABELLED, np.uint8)
        for index, result in _by_step(sequence, results):
            if result or protocol.every_pixel:
                yield sequence.dense_label(index), result or Segmentation(0, no_class)


class DepthEvaluation(TaskEvaluation):
    def generated_score(self) -> Score:
        return DepthScore(self.spec.depth_range_m)

    def generated_label(self, scene: Scene, view: View) -> Any:
        return view.depth_m

    def tally(self, view: View) -> Any:
        near_m, far_m = self.spec.depth_range_m
        valid = (view.depth_m >= near_m) & (view.depth_m <= far_m)
        return np.stack([np.log(np.where(valid, view.depth_m, 1)), valid])

    def baseline(self, total: Any) -> Depth:
        """The geometric mean of each pixel's depths that are in range."""
        logs, count = total
        return Depth(0, np.exp(logs / np.maximum(count, 1)).clip(*self.spec.depth_range_m))

    def picture_pair(
        self, picture: LabelledPicture, result: Depth, scale: float
    ) -> tuple[Any, Depth]:
        return picture.read_map(result.task) * picture.focal_px, result

    def pairs(
        self, sequence: LabelledSequence, results: Iterator[Any], protocol: DatasetProtocol
    ) -> Pairs:
        """A label that falls in a warm-up is compared with the previous label's result."""
        times_ns, latest = sequence.label_times_ns, None
        for index, result in _by_step(sequence, results):
            label, latest = sequence.dense_label(index), result or latest
            if latest and times_ns[index] - times_ns[0] >= protocol.skipped_ns:
                yield label, latest


TASK_EVALUATIONS: dict[str, type[TaskEvaluation]] = {
    "detection": DetectionEvaluation,
    "segmentation": SegmentationEvaluation,
    "depth": DepthEvaluation,
}


def task_evaluation(spec: ModelSpec) -> TaskEvaluation:
    return TASK_EVALUATIONS[spec.task](spec)


def _by_step(sequence: LabelledSequence, results: Iterator[Any]) -> Iterator[tuple[int, Any]]:
    """Each label's index, with the result of the step that contains its time, or None."""
    result = next(results, None)
    for index, t_ns in enumerate(sequence.label_times_ns):
        while result and result.t_ns <= t_ns:
            result = next(results, None)
        yield index, result if result and result.t_ns - STEP_NS <= t_ns else None
    deque(results, 0)  # reads on to the end, so that damage or a mismatch of clocks is reported


def _gen1_pairs(sequence: LabelledSequence, results: Iterator[Detections], reach_ns: int) -> Pairs:
    """Compare each label with the detections nearest to it in time, as GEN1's toolbox does.

    Small boxes are removed first, and instants that then have no box are passed over, on both
    sides. Of two results that are equally near, the earlier is used.
    """
    large = (
        select_detections(result, large_enough(result.boxes, *GEN1_SIZES))
        for result in results
        if result.t_ns > _GEN1_SKIPPED_NS
    )
    found = [result for result in large if len(result.boxes)]
    boxes, ids = np.empty((0, 4), np.float32), np.empty(0, np.int64)
    nothing = Detections(0, boxes, np.empty(0, np.float32), ids, ids)
    for index, t_ns in enumerate(sequence.label_times_ns.tolist()):
        labels = sequence.label(index)
        kept = large_enough(labels.boxes, *GEN1_SIZES)
        if t_ns > _GEN1_SKIPPED_NS and kept.any():
            nearest = min(found, key=lambda result: abs(result.t_ns - t_ns), default=nothing)
            in_reach = abs(nearest.t_ns - t_ns) < reach_ns
            yield Labels(*(column[kept] for column in labels)), nearest if in_reach else nothing
