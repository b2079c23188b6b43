"""``hmnet train``"""

from __future__ import annotations

import os
from argparse import ArgumentParser, Namespace
from pathlib import Path

import cv2
import torch

from hmnet_ros.cli import arguments as shared
from hmnet_ros.training.recipe import Recipe
from hmnet_ros.training.trainer import Trainer


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "folder", type=Path, help="Where the run is kept. The same command resumes it."
    )
    parser.add_argument("--device", default="auto", help="auto, cpu, cuda or cuda:N.")
    shared.add_settings(parser, Recipe)


def run(arguments: Namespace) -> None:
    recipe = shared.read_settings(arguments, Recipe)
    cv2.setNumThreads(1)
    if torch.distributed.is_torchelastic_launched():
        if torch.cuda.is_available():
            torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
        torch.distributed.init_process_group()
    trainer = Trainer(recipe, arguments.folder, arguments.device)
    trainer.run()
    if torch.distributed.is_initialized():
        torch.distributed.destroy_process_group()
    print(f"Wrote {trainer.weights_path}")
