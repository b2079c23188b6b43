"""``hmnet train``"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from hmnet_ros.cli import arguments as shared
from hmnet_ros.common.settings import Declaration
from hmnet_ros.training.configs import CONFIGS, read_config
from hmnet_ros.training.recipe import Recipe

_WORKERS = Declaration(0, "", limits=(0, 256))


def add_arguments(parser: ArgumentParser) -> None:
    text = "The folder for the run's checkpoint, log and weights. The same command resumes the run."
    parser.add_argument("folder", type=Path, help=text)
    text = "Where to train: cpu, cuda or cuda:N. The default, auto, uses CUDA where it works."
    parser.add_argument("--device", default="auto", help=text)
    shared.add_threads(parser)
    text = (
        "How many extra processes read and generate data ahead of the model, for each training "
        "process. They do not change the data, but each keeps its own cache of pictures and "
        "unpacked recordings. The default is 0 on the CPU, and up to 4 on CUDA."
    )
    parser.add_argument("--workers", metavar="N", help=text)
    text = (
        "A YAML file that holds any of the settings below, or the name of a bundled one: "
        f"{', '.join(CONFIGS)}. Options override it."
    )
    parser.add_argument("--config", help=text)
    for name, group in Recipe.groups().items():
        section: Any = parser.add_argument_group(f"{name} settings", group.__doc__)
        shared.add_settings(section, group)


def run(arguments: Namespace) -> None:
    import cv2

    from hmnet_ros.inference.backends.cpu import keep_freed_memory
    from hmnet_ros.training import distributed
    from hmnet_ros.training.trainer import Trainer

    shared.use_threads(arguments)
    config = read_config(arguments.config) if arguments.config else {}
    options = {
        name: declaration.parse(name, str(value))
        for name, declaration in Recipe.declarations().items()
        if (value := getattr(arguments, name)) is not None
    }
    recipe = Recipe.of(**config | options)
    preset = config.keys() - options.keys() if arguments.config in CONFIGS else set()
    workers = None if arguments.workers is None else _WORKERS.parse("workers", arguments.workers)
    cv2.setNumThreads(1)
    keep_freed_memory()
    with distributed.process_group():
        trainer = Trainer(recipe, arguments.folder, arguments.device, workers, preset)
        trainer.run()
        if distributed.rank() == 0:
            print(f"Wrote {trainer.weights_path}")
