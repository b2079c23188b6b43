"""``hmnet eval``"""

from __future__ import annotations

import math
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

from tqdm import tqdm

from hmnet_ros.cli import arguments as shared
from hmnet_ros.cli.eval_tracking import OUTPUT, TrackerEvaluation, evaluate_tracker
from hmnet_ros.cli.simulate import DriveOptions
from hmnet_ros.common.settings import setting
from hmnet_ros.datasets import LAYOUTS, find_dataset
from hmnet_ros.errors import SettingError
from hmnet_ros.evaluation.generated import average_answer, evaluate
from hmnet_ros.evaluation.protocols import SCORE_THRESHOLD, score
from hmnet_ros.inference import Perceiver
from hmnet_ros.models.ceutrack import TrackerSpec
from hmnet_ros.models.zoo import load_model
from hmnet_ros.simulation.sequence import SimulatedSequence
from hmnet_ros.training.create_model import check_classes

_SCENES_IN_AVERAGE = 300

Reports = dict[str, dict[str, float]]


@dataclass(frozen=True)
class Evaluation(DriveOptions):
    model: str = setting("", "A name or a path. By default det-nano, or track-nano for tracking.")
    device: str = setting("auto", "auto, cpu, cuda or cuda:N.")
    classes: str = setting(
        "",
        "With pictures: the classes to score, each from those of the dataset, as in "
        "car=car+bus+truck,pedestrian=person,rider. By default they are the dataset's own.",
    )
    count: int = setting(100, "Of drives, with consecutive seeds.", limits=(1, 1e5))
    duration: float = setting(0.0, "Of a drive. 0 is 0.6, or 2 for a tracker.", "s", (0, 20))
    lens: float = setting(
        0.0, "Focal length over width. 0 is the model's own, or else any.", limits=(0, 10)
    )
    min_diagonal: int = setting(30, "Smaller boxes are not scored.", "px", (0, 1000))
    min_side: int = setting(10, "Thinner boxes are not scored.", "px", (0, 1000))


def add_arguments(parser: ArgumentParser) -> None:
    shared.add_settings(parser, Evaluation)
    shared.add_settings(parser, TrackerEvaluation)
    shared.add_output(parser, f"{OUTPUT}; only trackers write any")


def run(arguments: Namespace) -> None:
    job = shared.read_settings(arguments, Evaluation)
    if 0 < job.duration < 0.2:
        raise SettingError(f"duration must be 0.2 s or more, not {job.duration:g}")
    tracking = shared.read_settings(arguments, TrackerEvaluation)
    dataset = (
        find_dataset(Path(tracking.dataset), job.classes, held_out=True)
        if tracking.dataset
        else None
    )
    if dataset is None:
        reports = _on_drives_or_videos(arguments, job, tracking)
    elif not job.model or tracking != TrackerEvaluation(dataset=tracking.dataset):
        raise SettingError(f"{dataset.name} takes a --model, and no option for trackers")
    else:
        keywords: dict[str, Any] = {"device": job.device, "score_threshold": SCORE_THRESHOLD}
        reports = score(Perceiver(job.model, *dataset.spec.sensor, **keywords), dataset)
    print(" " * 20 + "".join(f"{name:>20}" for name in reports))
    for metric in next(iter(reports.values())):
        figures = (report.get(metric, math.nan) for report in reports.values())
        print(f"{metric:20}" + "".join(f"{figure:20.3f}" for figure in figures))


def _on_drives_or_videos(
    arguments: Namespace, job: Evaluation, tracking: TrackerEvaluation
) -> Reports:
    model = job.model or ("det-nano" if tracking == TrackerEvaluation() else "track-nano")
    spec = load_model(model).spec
    if tracking.dataset and not isinstance(spec, TrackerSpec):
        raise SettingError(f"{tracking.dataset} is not {LAYOUTS}")
    if isinstance(spec, TrackerSpec) or tracking != TrackerEvaluation():
        drives = _drives(replace(job, duration=job.duration or 2.0), box_all=True)
        return evaluate_tracker(arguments, tracking, model, job.device, drives)
    check_classes(model, spec)
    job = replace(job, lens=job.lens or spec.lens, duration=job.duration or 0.6)
    perceiver = Perceiver(
        model, job.width, job.height, device=job.device, score_threshold=SCORE_THRESHOLD
    )
    baseline = None
    if spec.task != "detection":
        seen = islice(job.drives("train"), _SCENES_IN_AVERAGE)
        baseline = average_answer(spec, (drive.scene.render(0) for drive in seen))
    return evaluate(perceiver, _drives(job), (job.min_diagonal, job.min_side), baseline)


def _drives(job: Evaluation, box_all: bool = False) -> Iterator[SimulatedSequence]:
    drives = islice(job.drives(box_all=box_all), job.count)
    yield from tqdm(drives, total=job.count, disable=None, leave=False)
