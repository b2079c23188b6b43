"""``hmnet eval``"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from dataclasses import dataclass
from itertools import islice

from tqdm import tqdm

from hmnet_ros.cli import arguments as shared
from hmnet_ros.cli.simulate import DriveOptions
from hmnet_ros.errors import SettingError
from hmnet_ros.inference import Perceiver
from hmnet_ros.settings import setting
from hmnet_ros.simulation.scene import CLASSES
from hmnet_ros.training.evaluation import average_precision, run_on_drives


@dataclass(frozen=True)
class Evaluation(DriveOptions):
    model: str = setting("det-nano", "A name from the zoo, or a checkpoint's path.")
    device: str = setting("auto", "auto, cpu, cuda or cuda:N.")
    count: int = setting(100, "Of drives, with consecutive seeds.", limits=(1, 1e5))
    duration: float = setting(0.6, "Of a drive.", "s", (0.2, 20))
    least_diagonal: int = setting(30, "Smaller objects are not scored.", "px", (0, 1000))
    least_side: int = setting(10, "Thinner objects are not scored.", "px", (0, 1000))


def add_arguments(parser: ArgumentParser) -> None:
    shared.add_settings(parser, Evaluation)


def run(arguments: Namespace) -> None:
    task = shared.read_settings(arguments, Evaluation)
    perceiver = Perceiver(
        task.model, task.width, task.height, device=task.device, score_threshold=0.01
    )
    if perceiver.spec.classes != CLASSES:
        raise SettingError(f"{task.model} must have the classes {CLASSES} of generated scenes")
    drives = tqdm(islice(task.drives(), task.count), total=task.count, disable=None, leave=False)
    sizes = task.least_diagonal, task.least_side
    print(f"{'':16}{'':12}  AP50    AP")
    for mode, pairs in run_on_drives(perceiver, drives, sizes).items():
        for name, (ap50, ap) in average_precision(pairs, CLASSES, sizes).items():
            print(f"{mode:16}{name:12}{ap50:6.3f}{ap:6.3f}")
