"""``hmnet train``"""

from __future__ import annotations

import os
from argparse import ArgumentParser, Namespace
from datetime import timedelta
from pathlib import Path

import cv2
import torch

from hmnet_ros.cli import arguments as shared
from hmnet_ros.inference.backends.cpu import keep_freed_memory
from hmnet_ros.training import distributed
from hmnet_ros.training.configs import CONFIGS, read_config
from hmnet_ros.training.recipe import Recipe
from hmnet_ros.training.trainer import Trainer


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "folder", type=Path, help="Where the run is kept. The same command resumes it."
    )
    parser.add_argument("--device", default="auto", help="auto, cpu, cuda or cuda:N.")
    text = f"A YAML file of the settings below, which override it, or one of: {', '.join(CONFIGS)}."
    parser.add_argument("--config", help=text)
    shared.add_settings(parser, Recipe)


def run(arguments: Namespace) -> None:
    config = read_config(arguments.config) if arguments.config else {}
    recipe = shared.read_settings(arguments, Recipe, **config)
    cv2.setNumThreads(1)
    keep_freed_memory()
    if torch.distributed.is_torchelastic_launched():
        if torch.cuda.is_available():
            torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
        torch.distributed.init_process_group(timeout=timedelta(days=1))  # others await validation
    trainer = Trainer(recipe, arguments.folder, arguments.device)
    trainer.run()
    if distributed.rank() == 0:
        print(f"Wrote {trainer.weights_path}")
    if torch.distributed.is_initialized():
        torch.distributed.destroy_process_group()
