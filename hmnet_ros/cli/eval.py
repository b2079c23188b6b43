"""``hmnet eval``: scores a model on generated scenes or on a dataset, and prints a table."""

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
from hmnet_ros.cli.eval_tracking import OUTPUT, TrackerOptions, evaluate_tracker
from hmnet_ros.cli.simulate import SimulationOptions
from hmnet_ros.common.settings import setting
from hmnet_ros.datasets import LAYOUTS, find_dataset
from hmnet_ros.errors import SettingError
from hmnet_ros.evaluation.generated import evaluate
from hmnet_ros.evaluation.metrics import Report
from hmnet_ros.evaluation.protocols import SCORE_THRESHOLD, score
from hmnet_ros.evaluation.tasks import task_evaluation
from hmnet_ros.inference import Perceiver
from hmnet_ros.models.ceutrack import TrackerSpec
from hmnet_ros.models.zoo import load_model
from hmnet_ros.simulation.filming import SimulatedSequence
from hmnet_ros.training.create_model import check_classes

_SCENES_IN_AVERAGE = 300
"""How many training scenes the fixed baseline of a dense task is averaged over."""


@dataclass(frozen=True)
class EvalOptions(SimulationOptions):
    model: str = setting(
        "",
        "The name or file of the model to score. The default is det-nano, or track-nano with a "
        "tracking dataset or a tracking option. Any other dataset needs a model to be named.",
    )
    device: str = setting(
        "auto",
        "Where the model runs: cpu, cuda or cuda:N. With auto, a bundled model runs on the CPU, "
        "and any other runs on CUDA if that works.",
    )
    classes: str = setting(
        "",
        "The classes to score in a dataset of pictures, separated by commas. Each may merge "
        "several of the dataset's classes: car=car+bus+truck,pedestrian=person,rider gives three. "
        "By default the dataset's own classes are scored.",
    )
    count: int = setting(
        100,
        "How many sequences to generate. Their seeds count up from --seed.",
        limits=(1, 1e5),
    )
    duration: float = setting(
        0.0,
        "How long each generated sequence lasts, which is at least 0.2 s. 0 uses the default: "
        "2 s for a tracker, and 0.6 s for other models.",
        "s",
        (0, 20),
    )
    lens: float = setting(
        0.0,
        "The focal length of generated scenes, divided by the sensor's width. 0 uses the value "
        "that the model was trained for, or a random one if the model names none.",
        limits=(0, 10),
    )
    min_diagonal: int = setting(
        30, "In generated scenes, boxes with a shorter diagonal are not scored.", "px", (0, 1000)
    )
    min_side: int = setting(
        10, "In generated scenes, boxes with a shorter side are not scored.", "px", (0, 1000)
    )


def add_arguments(parser: ArgumentParser) -> None:
    shared.add_settings(parser, EvalOptions)
    shared.add_settings(parser, TrackerOptions)
    shared.add_output(parser, f"{OUTPUT}; only trackers write any")


def run(arguments: Namespace) -> None:
    options = shared.read_settings(arguments, EvalOptions)
    if 0 < options.duration < 0.2:
        raise SettingError(f"duration must be 0.2 s or more, not {options.duration:g}")
    tracking = shared.read_settings(arguments, TrackerOptions)
    dataset = (
        find_dataset(Path(tracking.dataset), options.classes, held_out=True)
        if tracking.dataset
        else None
    )
    if dataset is None:
        reports = _score_generated_or_tracker(arguments, options, tracking)
    elif not options.model or tracking != TrackerOptions(dataset=tracking.dataset):
        raise SettingError(f"to score on {dataset.name}, give --model and no tracking option")
    else:
        keywords: dict[str, Any] = {"device": options.device, "score_threshold": SCORE_THRESHOLD}
        reports = score(Perceiver(options.model, *dataset.spec.sensor, **keywords), dataset)
    _print_table(reports)


def _print_table(reports: dict[str, Report]) -> None:
    """One column for each report, and one row for each metric."""
    print(" " * 20 + "".join(f"{name:>20}" for name in reports))
    for metric in next(iter(reports.values())):
        figures = (report.get(metric, math.nan) for report in reports.values())
        print(f"{metric:20}" + "".join(f"{figure:20.3f}" for figure in figures))


def _score_generated_or_tracker(
    arguments: Namespace, options: EvalOptions, tracking: TrackerOptions
) -> dict[str, Report]:
    model = options.model or ("det-nano" if tracking == TrackerOptions() else "track-nano")
    spec = load_model(model).spec
    if tracking.dataset and not isinstance(spec, TrackerSpec):
        raise SettingError(f"{tracking.dataset} is not {LAYOUTS}")
    if isinstance(spec, TrackerSpec) or tracking != TrackerOptions():
        sequences = _sequences(replace(options, duration=options.duration or 2.0), box_all=True)
        return evaluate_tracker(arguments, tracking, model, options.device, sequences)
    check_classes(model, spec)
    options = replace(options, lens=options.lens or spec.lens, duration=options.duration or 0.6)
    perceiver = Perceiver(
        model, options.width, options.height, device=options.device, score_threshold=SCORE_THRESHOLD
    )
    training_views = (
        sequence.scene.render(0)
        for sequence in islice(options.sequences("train"), _SCENES_IN_AVERAGE)
    )
    baseline = task_evaluation(spec).baseline(training_views)
    return evaluate(
        perceiver, _sequences(options), (options.min_diagonal, options.min_side), baseline
    )


def _sequences(options: EvalOptions, box_all: bool = False) -> Iterator[SimulatedSequence]:
    sequences = islice(options.sequences(box_all=box_all), options.count)
    yield from tqdm(sequences, total=options.count, disable=None, leave=False)
