"""``hmnet eval``"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from dataclasses import dataclass, replace
from itertools import islice

from tqdm import tqdm

from hmnet_ros.cli import arguments as shared
from hmnet_ros.cli.simulate import DriveOptions
from hmnet_ros.inference import Perceiver
from hmnet_ros.settings import setting
from hmnet_ros.training.evaluation import average_answer, evaluate
from hmnet_ros.training.first_model import check_classes

_SCENES_IN_AVERAGE = 300


@dataclass(frozen=True)
class Evaluation(DriveOptions):
    model: str = setting("det-nano", "A name from the zoo, or a checkpoint's path.")
    device: str = setting("auto", "auto, cpu, cuda or cuda:N.")
    count: int = setting(100, "Of drives, with consecutive seeds.", limits=(1, 1e5))
    duration: float = setting(0.6, "Of a drive.", "s", (0.2, 20))
    lens: float = setting(
        0.0, "Focal length over width. 0 is the model's own, or else any.", limits=(0, 10)
    )
    least_diagonal: int = setting(30, "Smaller boxes are not scored.", "px", (0, 1000))
    least_side: int = setting(10, "Thinner boxes are not scored.", "px", (0, 1000))


def add_arguments(parser: ArgumentParser) -> None:
    shared.add_settings(parser, Evaluation)


def run(arguments: Namespace) -> None:
    job = shared.read_settings(arguments, Evaluation)
    perceiver = Perceiver(job.model, job.width, job.height, device=job.device, score_threshold=0.01)
    spec, baseline = perceiver.spec, None
    check_classes(job.model, spec)
    job = replace(job, lens=job.lens or spec.lens)
    if spec.task != "detection":
        seen = islice(job.drives("train"), _SCENES_IN_AVERAGE)
        baseline = average_answer(spec, (drive.scene.render(0) for drive in seen))
    drives = tqdm(islice(job.drives(), job.count), total=job.count, disable=None, leave=False)
    reports = evaluate(perceiver, drives, (job.least_diagonal, job.least_side), baseline)
    print(" " * 20 + "".join(f"{name:>18}" for name in reports))
    for metric in reports["with frames"]:
        print(f"{metric:20}" + "".join(f"{report[metric]:18.3f}" for report in reports.values()))
