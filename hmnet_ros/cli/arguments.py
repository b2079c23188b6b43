"""Arguments that several commands share."""

from __future__ import annotations

import re
from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction, Namespace
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TypeVar

from hmnet_ros.cli.output_folder import OutputFolder
from hmnet_ros.common.settings import Settings
from hmnet_ros.common.tasks import TASKS
from hmnet_ros.events.counters import Counters
from hmnet_ros.geometry.calibration import Calibration, read_calibration
from hmnet_ros.recordings import Recording, open_recording
from hmnet_ros.recordings.formats import FORMATS
from hmnet_ros.recordings.time_units import UNITS_NS

Declared = TypeVar("Declared", bound=Settings)


def add_settings(parser: ArgumentParser, settings: type[Settings]) -> None:
    """One option for each declared setting."""
    for name, declaration in settings.declarations().items():
        option = "--" + name.replace("_", "-")
        allowed = f"{declaration.allowed}; " if declaration.limits or declaration.choices else ""
        text = f"{declaration.description} ({allowed}default: {declaration.default_text or 'none'})"
        if isinstance(declaration.default, bool):
            parser.add_argument(option, action=BooleanOptionalAction, help=text)
        else:
            parser.add_argument(option, help=text)


def read_settings(arguments: Namespace, settings: type[Declared], **defaults: object) -> Declared:
    given = {name: getattr(arguments, name) for name in settings.declarations()}
    declarations = settings.declarations()
    return settings(
        **defaults
        | {
            name: declarations[name].parse(name, str(v))
            for name, v in given.items()
            if v is not None
        }
    )


def add_recording(parser: ArgumentParser, optional: str = "") -> None:
    """``optional`` says what happens without one."""
    text = f"The path of {FORMATS}. {optional}"
    parser.add_argument("recording", nargs="?" if optional else None, help=text)
    parser.add_argument("--events-topic", help="Which events to read, where a file has several.")
    parser.add_argument(
        "--image-topic",
        help="Which frames to read; '' for none. By default, the event camera's own.",
    )
    parser.add_argument(
        "--sensor", type=_size, metavar="WxH", help="Its size, where the file does not give it."
    )
    text = "The unit of the times in a NumPy or HDF5 file. By default us, or s in MVSEC's layout."
    parser.add_argument("--time-unit", choices=UNITS_NS, help=text)


def _size(text: str) -> tuple[int, int]:
    sides = re.fullmatch(r"\s*(\d{1,9})\s*[xX\u00d7,]\s*(\d{1,9})\s*", text)
    if sides is None:
        raise ArgumentTypeError(f"must be a width and a height, such as 640x480, not {text!r}")
    return int(sides[1]), int(sides[2])


def read_recording(arguments: Namespace, announce: bool = True) -> Recording:
    """``announce`` prints which events and frames are in use."""
    topics = arguments.events_topic, arguments.image_topic
    recording = open_recording(arguments.recording, *topics, arguments.sensor, arguments.time_unit)
    if announce:
        print(recording.describe_input(), flush=True)
    return recording


def add_calibration(parser: ArgumentParser) -> None:
    text = "The camera's camera_calibration YAML file. It takes the place of any camera_info."
    parser.add_argument("--calibration", metavar="FILE", help=text)


def given_calibration(arguments: Namespace, recording: Recording) -> Calibration | None:
    sensor = recording.width, recording.height
    return read_calibration(arguments.calibration, sensor) if arguments.calibration else None


def total_faults(*tallies: Counters) -> dict[str, int]:
    """By their names in words."""
    total = sum((Counter(tally.faults()) for tally in tallies), Counter[str]())
    return {fault.replace("_", " "): count for fault, count in total.items()}


def print_faults(*tallies: Counters) -> None:
    for fault, count in total_faults(*tallies).items():
        print(f"{fault}: {count}")


def add_output(parser: ArgumentParser, default: str) -> None:
    parser.add_argument(
        "-o", "--output", type=Path, help=f"The folder to write to (default: {default})."
    )
    parser.add_argument("--overwrite", action="store_true", help="Replace earlier results there.")


def output_folder(
    arguments: Namespace, default: str, names: Sequence[str], inputs: Iterable[Path] = ()
) -> OutputFolder:
    return OutputFolder(arguments.output or Path(default), names, arguments.overwrite, inputs)


def add_task(parser: ArgumentParser) -> None:
    text = "Use this task's default model. Without it, the model decides, and else it is detection."
    parser.add_argument("--task", choices=TASKS, help=text)
