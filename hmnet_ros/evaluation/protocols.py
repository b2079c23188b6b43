"""Scores an HMNet on a dataset. The HMNet paper's datasets are scored as in its tables."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from tqdm import tqdm

from hmnet_ros.datasets import Dataset, LabelledSequence, PictureDataset
from hmnet_ros.datasets.classes import detections_in_classes
from hmnet_ros.datasets.labels import Labels, large_enough
from hmnet_ros.datasets.picture_detection import results_by_case, scale_to_sensor
from hmnet_ros.errors import RecordingError, SettingError
from hmnet_ros.evaluation.metrics import GEN1_SIZES, DetectionScore, Report, Score
from hmnet_ros.evaluation.tasks import DatasetProtocol, task_evaluation
from hmnet_ros.events import MS, SECOND, Events
from hmnet_ros.inference import Perceiver, Result
from hmnet_ros.models.hmnet import ModelSpec

SCORE_THRESHOLD = 0.01
"""Average precision covers the whole precision-recall curve, so it needs the weak boxes too."""

PROTOCOLS = {
    "gen1": DatasetProtocol(gen1_matching=True, reach_ns=25 * MS),
    "dsec": DatasetProtocol(reset_s=62),
    "mvsec": DatasetProtocol(reset_s=270, per_sequence=True),
    "eventscape": DatasetProtocol(reset_s=10, skipped_ns=199_900_000),
}


def check_model(spec: ModelSpec, dataset: Dataset | PictureDataset) -> None:
    """Raise :class:`SettingError` unless the model has the dataset's task and suitable classes."""
    wanted = dataset.spec
    if spec.task != wanted.task or not task_evaluation(wanted).accepts(spec):
        classes = f" of {', '.join(wanted.classes)}" if wanted.classes else ""
        raise SettingError(f"{dataset.name} needs a model for {wanted.task}{classes}")


def score(perceiver: Perceiver, dataset: Dataset | PictureDataset) -> dict[str, Report]:
    """Reports by name: one for the dataset, for each MVSEC sequence, or for each picture case."""
    check_model(perceiver.spec, dataset)
    if isinstance(dataset, PictureDataset):
        return _score_pictures(perceiver, dataset)
    task, protocol = task_evaluation(dataset.spec), PROTOCOLS.get(dataset.name, DatasetProtocol())
    scores: dict[str, Score] = defaultdict(task.dataset_score)
    for sequence in tqdm(dataset.sequences, disable=None, leave=False):
        total = scores[sequence.name if protocol.per_sequence else dataset.name]
        results = (
            task.in_scored_classes(result, perceiver.spec)
            for result in _results(perceiver, sequence, protocol)
        )
        for label, result in task.pairs(sequence, results, protocol):
            total.add(label, result)
    reports = {name: report for name, total in scores.items() if (report := total.report())}
    if not reports:
        raise RecordingError(f"{dataset.name} has no label to score after the model's warm-up")
    return reports


def _results(
    perceiver: Perceiver, sequence: LabelledSequence, protocol: DatasetProtocol
) -> Iterator[Result]:
    """Run the model through a sequence, with the protocol's resets, for results near labels."""
    period_ns, times_ns = protocol.reset_s * SECOND, sequence.label_times_ns
    perceiver.reset(sequence.start_ns)
    perceiver.configure(
        output_filter=lambda t_ns: bool((abs(times_ns - t_ns) <= protocol.reach_ns).any())
    )
    reset_ns, newest_ns = sequence.start_ns + period_ns, sequence.start_ns
    for item in sequence.items(perceiver.spec.uses_frames, 0):
        while isinstance(item, Events) and len(item) and item.t_ns[-1] >= reset_ns:
            cut = int(np.searchsorted(item.t_ns, reset_ns))
            yield from perceiver.feed(item[:cut]) + perceiver.flush()
            perceiver.reset(reset_ns)
            item, reset_ns = item[cut:], reset_ns + period_ns
        if isinstance(item, Events) and len(item):
            newest_ns = int(item.t_ns[-1])
        yield from perceiver.feed(item)
    yield from perceiver.flush()
    sequence.check_overlap(newest_ns)


def _score_pictures(perceiver: Perceiver, dataset: PictureDataset) -> dict[str, Report]:
    """A report for each way to show the pictures. Box sizes are measured on the sensor."""
    classes, scores = dataset.spec.classes, dict[str, DetectionScore]()
    for seed, picture in enumerate(tqdm(dataset.pictures, disable=None, leave=False)):
        pixels, (boxes, class_ids, ignored) = picture.read()
        scale = scale_to_sensor(pixels, perceiver.sensor)
        small = ~large_enough(boxes * scale, *GEN1_SIZES)
        labels = Labels(boxes * scale, class_ids, ignored | small)
        for case, found in results_by_case(perceiver, pixels, seed):
            found = detections_in_classes(found, perceiver.spec.classes, classes)
            total = scores.setdefault(case, DetectionScore(classes))
            total.add(labels, replace(found, boxes=found.boxes * scale))
    return {case: total.report() for case, total in scores.items()}
