"""Scores an HMNet on a dataset. The HMNet paper's datasets are scored as in its tables."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from tqdm import tqdm

from hmnet_ros.datasets import Dataset, LabelledSequence, PictureDataset
from hmnet_ros.datasets.picture_results import results_by_case, scale_to_sensor
from hmnet_ros.errors import RecordingError, SettingError
from hmnet_ros.evaluation.metrics import DepthScore, Report, Score
from hmnet_ros.evaluation.tasks import DatasetProtocol, task_evaluation
from hmnet_ros.events import MS, SECOND, STEP_NS, Events
from hmnet_ros.inference import Depth, Perceiver, Result
from hmnet_ros.models.hmnet import CYCLE, ModelSpec

SCORE_THRESHOLD = 0.01
"""Average precision covers the whole precision-recall curve, so it needs the weak boxes too."""

PROTOCOLS = {
    "gen1": DatasetProtocol(gen1_matching=True, reach_ns=25 * MS),
    "dsec": DatasetProtocol(reset_s=62, every_pixel=True),
    "mvsec": DatasetProtocol(reset_s=270, per_sequence=True),
    "eventscape": DatasetProtocol(reset_s=10, skipped_ns=199_900_000),
}
_OWN_LABELS = DatasetProtocol(run_up_s=5)


def check_model(spec: ModelSpec, dataset: Dataset | PictureDataset) -> None:
    """Raise :class:`SettingError` unless the model has the dataset's task and suitable classes."""
    wanted = dataset.spec
    if spec.task != wanted.task or not task_evaluation(wanted).accepts(spec):
        classes = f" of {', '.join(wanted.classes)}" if wanted.classes else ""
        raise SettingError(f"{dataset.name} needs a model for {wanted.task}{classes}")
    if dataset.nominal_depth and not spec.lens:
        raise SettingError(
            f"the model gives true metres for one camera, but the depth of {wanted.trained_on} is "
            "nominal or from several lenses: label that camera's pictures with --focal-px"
        )


def score(perceiver: Perceiver, dataset: Dataset | PictureDataset) -> dict[str, Report]:
    """Reports by name: one for the dataset, for each MVSEC sequence, or for each picture case.

    Only the head for the dataset's task runs, and it is given the dataset's focal length.
    """
    spec = perceiver.specs.get(dataset.spec.task, perceiver.spec)
    check_model(spec, dataset)
    perceiver.set_tasks([spec.task])
    if isinstance(dataset, PictureDataset):
        scores = _score_pictures(perceiver, spec, dataset)
    else:
        scores = _score_recordings(perceiver, spec, dataset)
    reports = {name: report for name, total in scores.items() if (report := total.report())}
    if not reports:
        raise RecordingError(f"{dataset.name} has no label to score after the model's warm-up")
    if dataset.nominal_depth:
        return {n: {m: report[m] for m in DepthScore.WITHOUT_UNIT} for n, report in reports.items()}
    return reports


def _score_recordings(perceiver: Perceiver, spec: ModelSpec, dataset: Dataset) -> dict[str, Score]:
    task, protocol = task_evaluation(dataset.spec), PROTOCOLS.get(dataset.name, _OWN_LABELS)
    perceiver.configure(focal_px=dataset.spec.focal_px or None)
    if spec.task == Depth.task and perceiver.needs_focal_length:
        raise SettingError(
            f"the model needs a focal_px beside the depth in {dataset.spec.trained_on}"
        )
    scores: dict[str, Score] = defaultdict(lambda: task.dataset_score(protocol))
    for sequence in tqdm(dataset.sequences, disable=None, leave=False):
        total = scores[sequence.name if protocol.per_sequence else dataset.name]
        results = (task.in_scored_classes(x, spec) for x in _results(perceiver, sequence, protocol))
        for label, result in task.pairs(sequence, results, protocol):
            total.add(label, result)
    return scores


def _results(
    perceiver: Perceiver, sequence: LabelledSequence, protocol: DatasetProtocol
) -> Iterator[Result]:
    """Run the model through a sequence, with the protocol's resets, for results near labels."""
    period_ns, times_ns = protocol.reset_s * SECOND, sequence.label_times_ns
    skipped_ns, end_ns = _span_ns(sequence, protocol)
    start_ns = sequence.start_ns + skipped_ns
    perceiver.reset(start_ns)
    perceiver.configure(
        output_filter=lambda t_ns: bool((abs(times_ns - t_ns) <= protocol.reach_ns).any())
    )
    reset_ns, newest_ns = start_ns + period_ns, sequence.start_ns
    for item in sequence.items(perceiver.spec.uses_frames, skipped_ns and start_ns):
        if isinstance(item, Events) and skipped_ns:
            item = item[item.t_ns >= start_ns]
        while isinstance(item, Events) and len(item) and item.t_ns[-1] >= reset_ns:
            cut = int(np.searchsorted(item.t_ns, reset_ns))
            yield from perceiver.feed(item[:cut]) + perceiver.flush()
            perceiver.reset(reset_ns)
            item, reset_ns = item[cut:], reset_ns + period_ns
        if isinstance(item, Events) and len(item):
            newest_ns = int(item.t_ns[-1])
        results = perceiver.feed(item)
        yield from results
        if results and results[-1].t_ns > end_ns:
            break
    yield from perceiver.flush()
    sequence.check_overlap(newest_ns)


def _span_ns(sequence: LabelledSequence, protocol: DatasetProtocol) -> tuple[int, float]:
    """How much of the start to skip, in whole cycles of the model, and the last time to score."""
    times_ns, cycle_ns = sequence.label_times_ns.tolist(), CYCLE * STEP_NS
    if protocol.run_up_s is None or not times_ns:
        return 0, math.inf
    spare_ns = times_ns[0] - protocol.run_up_s * SECOND - sequence.start_ns
    return max(0, spare_ns // cycle_ns * cycle_ns), times_ns[-1]


def _score_pictures(
    perceiver: Perceiver, spec: ModelSpec, dataset: PictureDataset
) -> dict[str, Score]:
    """A score for each way to show the pictures."""
    task = task_evaluation(dataset.spec)
    scores: dict[str, Score] = defaultdict(task.generated_score)
    for seed, picture in enumerate(tqdm(dataset.pictures, disable=None, leave=False)):
        pixels, _ = picture.read()
        scale = scale_to_sensor(pixels, perceiver.sensor)
        for case, result in results_by_case(perceiver, pixels, seed, picture.focal_px):
            scores[case].add(
                *task.picture_pair(picture, task.in_scored_classes(result, spec), scale)
            )
    return scores
