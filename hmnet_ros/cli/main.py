"""The ``hmnet`` command."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from hmnet_ros.errors import HmnetError, SettingError

COMMANDS = {
    "run": "Run a model on a recording, and write its results and a video.",
    "info": "Describe a recording.",
    "convert": "Turn a recording into a ROS 2 bag.",
    "models": "List, describe and download models.",
    "play": "Publish a recording on ROS topics.",
    "demo": "Play a recording into the nodes, and write a video and a latency summary.",
    "bench": "Time a model, and with a recording the decoder and the trip through ROS.",
    "simulate": "Generate a labelled drive, or the events of a video, as a ROS 2 bag.",
    "label": "Label a recording with a teacher model, for training.",
    "train": "Train a model on generated scenes, a dataset or your own labels.",
    "eval": "Score a model on generated drives, or on a dataset by its protocol.",
}
"""Each is a module here with ``add_arguments`` and ``run``. Only the chosen one is imported."""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise SettingError(f"{message} (see `{self.prog} --help`)")


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    ros_start = words.index("--ros-args") if "--ros-args" in words else len(words)
    parser = _Parser(prog="hmnet", description="Event-camera perception with HMNet.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    try:
        for name, purpose in COMMANDS.items():
            command = commands.add_parser(name, help=purpose, description=purpose)
            if words[:1] == [name]:
                module = import_module(f"hmnet_ros.cli.{name}")
                module.add_arguments(command)
                command.set_defaults(run=module.run, ros_args=words[ros_start:])
        arguments = parser.parse_args(words[:ros_start])
        arguments.run(arguments)
    except (HmnetError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except ModuleNotFoundError as error:
        print(
            f"error: {error}: source your ROS workspace, or see the README's installation",
            file=sys.stderr,
        )
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
