"""The ``hmnet`` command."""

from __future__ import annotations

import argparse
import errno
import logging
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from typing import NoReturn

from hmnet_ros.errors import HmnetError, SettingError

COMMANDS = {
    "run": "Run a model on a recording, without ROS, and write its results and a video.",
    "info": "Show a recording's format, sensor size, duration, rates, topics and faults.",
    "convert": "Convert a recording of any supported format into a ROS 2 bag.",
    "models": "List the available models, describe them, or download them.",
    "play": "Publish a recording on ROS topics, as a camera's driver would.",
    "demo": "Play a recording into the nodes, and write a video and a summary of their latency.",
    "bench": "Measure a model's speed or, given a recording, that of the decoder and a node.",
    "simulate": "Write a ROS 2 bag of simulated events, from a generated scene or from a video.",
    "label": "Label a recording with a teacher model, so that you can train on it.",
    "train": "Train a model on generated scenes, a dataset or your own labelled recordings.",
    "export": "Write a model as ONNX graphs with a manifest, to run it without PyTorch.",
    "eval": "Measure a model's accuracy on generated scenes or on a dataset.",
}
"""Each command is a module here with ``add_arguments`` and ``run``. Only the chosen one is
imported, and it imports its work only in ``run``, so that every ``--help`` answers at once."""

_REMEDIES = {
    "torch": "this needs PyTorch, which is not installed: run `pip install torch`. "
    "Only bundled and exported models run without it",
    "rerun": "--rerun needs Rerun, which is not installed: run `pip install rerun-sdk`",
}
"""What to say when an optional package is missing."""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise SettingError(f"{message} (see `{self.prog} --help`)")


class _Terminated(KeyboardInterrupt):
    """Unwinds as Ctrl-C does. Its argument is the signal's number."""


@contextmanager
def _termination_raised() -> Iterator[None]:
    def terminate(number: int, _: object) -> None:
        for each in numbers:  # a second signal must not break off the cleaning up
            signal.signal(each, signal.SIG_IGN)
        raise _Terminated(number)

    numbers = [n for n in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(n) is signal.SIG_DFL]
    for number in numbers:
        signal.signal(number, terminate)
    try:
        yield
    finally:
        for number in numbers:
            if signal.getsignal(number) is terminate:
                signal.signal(number, signal.SIG_DFL)


@contextmanager
def _warnings_shown() -> Iterator[None]:
    handler, log = logging.StreamHandler(), logging.getLogger("hmnet_ros")
    handler.setLevel(logging.WARNING)
    handler.setFormatter(logging.Formatter("warning: %(message)s"))
    log.addHandler(handler)
    try:
        yield
    finally:
        log.removeHandler(handler)


def _version() -> str:
    """That of the installed package, whether pip or colcon installed it."""
    from importlib.metadata import version

    return f"hmnet {version('hmnet_ros')}"


def _run(words: list[str]) -> None:
    ros_start = words.index("--ros-args") if "--ros-args" in words else len(words)
    parser = _Parser(prog="hmnet", description="Event-camera perception with HMNet.")
    parser.add_argument("--version", action="store_true", help="Show the version and exit.")
    parser.set_defaults(
        run=lambda given: print(_version()) if given.version else parser.print_help()
    )
    commands = parser.add_subparsers(metavar="COMMAND")
    for name, purpose in COMMANDS.items():
        command = commands.add_parser(name, help=purpose, description=purpose)
        if words[:1] == [name]:
            module = import_module(f"hmnet_ros.cli.{name}")
            module.add_arguments(command)
            command.set_defaults(run=module.run, ros_args=words[ros_start:])
    arguments = parser.parse_args(words[:ros_start])
    arguments.run(arguments)


def main(argv: Sequence[str] | None = None) -> int:
    os.environ.setdefault("OPENCV_LOG_LEVEL", "ERROR")  # on a full disk, it warns for each picture
    try:
        with _termination_raised(), _warnings_shown():
            _run(list(sys.argv[1:] if argv is None else argv))
    except HmnetError as error:
        cause = str(error)
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        cause = f"{error}: free some space, or write to another disk" if full else str(error)
    except ModuleNotFoundError as error:
        otherwise = f"{error}: source your ROS workspace, or see the README's installation"
        cause = _REMEDIES.get(str(error.name).partition(".")[0], otherwise)
    except _Terminated as terminated:
        return 128 + terminated.args[0]
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    else:
        return 0
    print(f"error: {cause}", file=sys.stderr)
    return 1
