"""Scores an HMNet on a dataset by the protocol of the paper's tables."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np
from tqdm import tqdm

from hmnet_ros.datasets import Dataset, LabelledSequence, PictureDataset
from hmnet_ros.datasets.classes import class_ids
from hmnet_ros.datasets.labels import Labels, large_enough
from hmnet_ros.errors import RecordingError, SettingError
from hmnet_ros.evaluation.average_precision import GEN1_SIZES, DetectionScore, renamed, selected
from hmnet_ros.evaluation.metrics import DepthScore, SegmentationScore
from hmnet_ros.evaluation.pictures import score_pictures
from hmnet_ros.events import MS, SECOND, STEP_NS, Events
from hmnet_ros.inference import Detections, Perceiver, Segmentation
from hmnet_ros.models.hmnet import ModelSpec

_RESETS_S = {"dsec": 62, "mvsec": 270, "eventscape": 10}
_NEVER_S = 10**8
SCORE_THRESHOLD = 0.01
_GEN1_SKIPPED_NS, _GEN1_REACH_NS = 500 * MS, 25 * MS
_EVENTSCAPE_SKIPPED_NS = 199_900_000


def check_model(spec: ModelSpec, dataset: Dataset | PictureDataset) -> None:
    """Raises :class:`SettingError` unless it fits. A detector needs only one class in common."""
    wanted = dataset.spec
    shares = spec.task == "detection" and class_ids(spec.classes, wanted.classes).max() >= 0
    if spec.task != wanted.task or not (shares or spec.classes == wanted.classes):
        classes = f" of {', '.join(wanted.classes)}" if wanted.classes else ""
        raise SettingError(f"{dataset.name} needs a model for {wanted.task}{classes}")


def score(perceiver: Perceiver, dataset: Dataset | PictureDataset) -> dict[str, dict[str, float]]:
    """The metrics of the dataset, or for MVSEC those of each recording."""
    spec, scores = dataset.spec, dict[str, Any]()
    check_model(perceiver.spec, dataset)
    if isinstance(dataset, PictureDataset):
        return score_pictures(perceiver, dataset)
    for take in tqdm(dataset.takes, disable=None, leave=False):
        name = take.name if dataset.name == "mvsec" else dataset.name
        reach_ns = _GEN1_REACH_NS if name == "gen1" else STEP_NS
        results = _results(perceiver, _RESETS_S.get(dataset.name, _NEVER_S), take, reach_ns)
        if spec.task == "detection":
            scorer = scores.setdefault(name, DetectionScore(spec.classes, (0, 0)))
            results = (renamed(result, perceiver.spec.classes, spec.classes) for result in results)
            (_score_gen1 if name == "gen1" else _score_boxes)(scorer, take, results)
            continue
        last = None
        for number, result in _paired(take, results):
            label = take.map(number)
            if spec.task == "segmentation":
                nothing = Segmentation(0, np.full(label.shape, len(spec.classes), np.uint8))
                scorer = scores.setdefault(name, SegmentationScore(spec.classes, ignores=False))
                scorer.add(label, result or nothing)
                continue
            age_ns, last = take.label_times_ns[number] - take.label_times_ns[0], result or last
            if last and (name != "eventscape" or age_ns >= _EVENTSCAPE_SKIPPED_NS):
                scores.setdefault(name, DepthScore(spec.depth_range_m)).add(label, last)
    if not scores:
        raise RecordingError("no label lies past the model's warm-up")
    return {name: scorer.report() for name, scorer in scores.items()}


def _results(
    perceiver: Perceiver, reset_s: int, take: LabelledSequence, reach_ns: int
) -> Iterator[Any]:
    """Those within reach of a label. The memories start afresh at the protocol's intervals."""
    period_ns, times_ns = reset_s * SECOND, take.label_times_ns
    perceiver.reset(take.start_ns)
    perceiver.configure(output_filter=lambda t_ns: bool((abs(times_ns - t_ns) <= reach_ns).any()))
    end_ns, newest_ns = take.start_ns + period_ns, take.start_ns
    for item in take.items(perceiver.spec.uses_frames, 0):
        while isinstance(item, Events) and len(item) and item.t_ns[-1] >= end_ns:
            cut = int(np.searchsorted(item.t_ns, end_ns))
            yield from perceiver.feed(item[:cut]) + perceiver.flush()
            perceiver.reset(end_ns)
            item, end_ns = item[cut:], end_ns + period_ns
        if isinstance(item, Events) and len(item):
            newest_ns = int(item.t_ns[-1])
        yield from perceiver.feed(item)
    yield from perceiver.flush()
    take.check_overlap(newest_ns)


def _paired(take: LabelledSequence, results: Iterator[Any]) -> Iterator[tuple[int, Any]]:
    """Each label's number, and the result of the step that holds its time, or None."""
    result = next(results, None)
    for number, t_ns in enumerate(take.label_times_ns):
        while result and result.t_ns <= t_ns:
            result = next(results, None)
        yield number, result if result and result.t_ns - STEP_NS <= t_ns else None
    deque(results, 0)  # to the end, where damage or a mismatch would show


def _score_boxes(
    scorer: DetectionScore, take: LabelledSequence, results: Iterator[Detections]
) -> None:
    for number, result in _paired(take, results):
        if result:
            scorer.add(take.label(number), result)


def _score_gen1(
    scorer: DetectionScore, take: LabelledSequence, results: Iterator[Detections]
) -> None:
    """A label gets the one nearest result that has a large box, the earlier on a tie."""
    large = (
        selected(r, large_enough(r.boxes, *GEN1_SIZES))
        for r in results
        if r.t_ns > _GEN1_SKIPPED_NS
    )
    found = [result for result in large if len(result.boxes)]
    nothing = Detections(0, *(np.empty(shape, np.float32) for shape in ((0, 4), 0, 0, 0)))  # type: ignore[arg-type]
    for number, t_ns in enumerate(take.label_times_ns.tolist()):
        labels = take.label(number)
        kept = large_enough(labels.boxes, *GEN1_SIZES)
        labels = Labels(*(column[kept] for column in labels))
        if t_ns > _GEN1_SKIPPED_NS and len(labels.boxes):
            nearest = min(found, key=lambda result: abs(result.t_ns - t_ns), default=nothing)
            scorer.add(labels, nearest if abs(nearest.t_ns - t_ns) < _GEN1_REACH_NS else nothing)
