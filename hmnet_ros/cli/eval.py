"""``hmnet eval``: scores a model on generated scenes or on a dataset, and prints a table."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from tqdm import tqdm

from hmnet_ros.cli import arguments as shared
from hmnet_ros.cli.eval_tracking import OUTPUT, TrackerOptions, evaluate_tracker
from hmnet_ros.cli.simulate import SimulationOptions
from hmnet_ros.common.options import ModelOptions
from hmnet_ros.common.settings import setting
from hmnet_ros.common.tasks import HMNET_TASKS, TARGET_TASK, parse_tasks
from hmnet_ros.errors import SettingError

if TYPE_CHECKING:
    from hmnet_ros.datasets import Dataset, PictureDataset
    from hmnet_ros.inference import Perceiver
    from hmnet_ros.simulation.filming import SimulatedSequence

Reports = dict[str, dict[str, float]]
"""For each way to run the model, the value of each metric."""

_SCENES_IN_AVERAGE, _SCENES_PER_SEQUENCE = 300, 10
"""The most training scenes that a fixed baseline is averaged over: in all, and per scored one."""


@dataclass(frozen=True)
class EvalOptions(SimulationOptions):
    model: str = setting(
        "auto",
        "The name or file of the model to score. auto uses the bundled model for the tasks, the "
        "dataset or the tracking options that are given, and otherwise det-nano.",
    )
    task: str = setting(
        "",
        "Which of the model's tasks to score, separated by commas. The default is all of them, or "
        "all that the dataset has labels for.",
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
        "They apply to the boxes or, if no boxes are scored, to the masks. By default the "
        "dataset's own classes are scored.",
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
        "The focal length of generated scenes, divided by the sensor's width. 0 draws one at "
        "random for each scene. A depth model is told the focal length.",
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
    shared.add_threads(parser)


def run(arguments: Namespace) -> None:
    threads = shared.use_threads(arguments)
    from hmnet_ros.datasets import LAYOUTS
    from hmnet_ros.models.zoo import read_specs

    options = shared.read_settings(arguments, EvalOptions)
    if 0 < options.duration < 0.2:
        raise SettingError(f"duration must be 0.2 s or more, not {options.duration:g}")
    tracking = shared.read_settings(arguments, TrackerOptions)
    tasks = parse_tasks(options.task) if options.task else []
    if not tasks and options.model != "auto":
        tasks = [*read_specs(options.model)]
    if tracking.dataset and (datasets := _datasets(Path(tracking.dataset), tasks, options)):
        if tracking != TrackerOptions(dataset=tracking.dataset):
            raise SettingError(f"to score on {datasets[0].name}, give no tracking option")
        reports = _score_datasets(datasets, options, threads)
    elif tracking.dataset and tasks and TARGET_TASK not in tasks:
        raise SettingError(f"{tracking.dataset} is not {LAYOUTS}")
    elif TARGET_TASK in tasks or tracking != TrackerOptions():
        if others := [task for task in tasks if task != TARGET_TASK]:
            raise SettingError(f"{others[0]} cannot be scored with {TARGET_TASK} or its options")
        model = ModelOptions(options.model).model_name(TARGET_TASK)
        sequences = _sequences(replace(options, duration=options.duration or 2.0), box_all=True)
        reports = evaluate_tracker(arguments, tracking, model, options.device, threads, sequences)
    else:
        reports = _score_generated(
            replace(options, duration=options.duration or 0.6), tasks, threads
        )
    _print_table(reports)


def _print_table(reports: Reports) -> None:
    """One column for each report, and one row for each metric."""
    print(" " * 20 + "".join(f"{name:>20}" for name in reports))
    for metric in next(iter(reports.values())):
        cells = (f"{each[metric]:.3f}" if metric in each else "-" for each in reports.values())
        print(f"{metric:20}" + "".join(f"{cell:>20}" for cell in cells))


def _datasets(
    path: Path, tasks: Sequence[str], options: EvalOptions
) -> list[Dataset | PictureDataset]:
    """One for each of the tasks that has labels there. Those named in the options all must."""
    from hmnet_ros.datasets import find_dataset
    from hmnet_ros.datasets.coco import NoLabelsError

    found: dict[str, Dataset | PictureDataset] = {}
    wanted = [task for task in HMNET_TASKS if task in tasks] or HMNET_TASKS
    for task in wanted:
        try:
            dataset = find_dataset(path, "" if found else options.classes, True, task)
        except NoLabelsError:
            if options.task or (not found and task == wanted[-1]):
                raise
            continue
        if dataset is None:
            break
        if tasks and dataset.spec.task not in tasks:
            raise SettingError(f"{dataset.name} needs a model for {dataset.spec.task}")
        found[dataset.spec.task] = dataset
    return [*found.values()]


def _perceiver(
    options: EvalOptions, tasks: Sequence[str], sensor: tuple[int, int], threads: int | None
) -> Perceiver:
    from hmnet_ros.evaluation.protocols import SCORE_THRESHOLD
    from hmnet_ros.inference import Perceiver

    return Perceiver(
        ModelOptions(options.model).model_name(*tasks),
        *sensor,
        tasks=tasks or None,
        device=options.device,
        score_threshold=SCORE_THRESHOLD,
        threads=threads,
    )


def _score_datasets(
    datasets: Sequence[Dataset | PictureDataset], options: EvalOptions, threads: int | None
) -> Reports:
    from hmnet_ros.evaluation.protocols import score

    tasks = [dataset.spec.task for dataset in datasets]
    perceiver = _perceiver(options, tasks, datasets[0].spec.sensor, threads)
    reports: Reports = {}
    for dataset in datasets:
        for name, report in score(perceiver, dataset).items():
            reports.setdefault(name, {}).update(report)
    return reports


def _score_generated(options: EvalOptions, tasks: Sequence[str], threads: int | None) -> Reports:
    from hmnet_ros.evaluation.generated import evaluate

    perceiver = _perceiver(options, tasks, (options.width, options.height), threads)
    count = min(_SCENES_IN_AVERAGE, _SCENES_PER_SEQUENCE * options.count)
    training_views = (each.scene.render(0) for each in islice(options.sequences("train"), count))
    min_sizes = options.min_diagonal, options.min_side
    return evaluate(perceiver, _sequences(options), min_sizes, training_views)


def _sequences(options: EvalOptions, box_all: bool = False) -> Iterator[SimulatedSequence]:
    sequences = islice(options.sequences(box_all=box_all), options.count)
    yield from tqdm(sequences, total=options.count, disable=None, leave=False)
