"""Arguments that several commands share."""

from __future__ import annotations

import os
import re
import sys
from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction, Namespace
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from hmnet_ros.common.formats import FORMATS, STORAGES, UNITS_NS
from hmnet_ros.common.output_folder import OutputFolder
from hmnet_ros.common.settings import Declaration, Settings
from hmnet_ros.common.tasks import TASKS
from hmnet_ros.geometry.registration_options import RegistrationOptions

if TYPE_CHECKING:
    from hmnet_ros.events.counters import Counters
    from hmnet_ros.geometry.calibration import Calibration
    from hmnet_ros.recordings import Recording

Declared = TypeVar("Declared", bound=Settings)

NO_FOCAL_LENGTH = (
    "Depth in metres needs the camera's focal length, and the recording has no camera_info: "
    "give --calibration or --focal-px."
)
_THREADS = Declaration(0, "", limits=(0, 256))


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
    """Add a recording and its options. ``optional`` says what happens if it is left out."""
    text = f"The recording to read: {FORMATS}. {optional}"
    parser.add_argument("recording", nargs="?" if optional else None, help=text)
    parser.add_argument(
        "--events-topic",
        help="The topic or the camera to read events from. It is needed only if the recording has "
        "several cameras.",
    )
    parser.add_argument(
        "--image-topic",
        help="The topic to read frames from. By default, the event camera's own frames are used. "
        "Pass '' to use no frames.",
    )
    parser.add_argument(
        "--sensor",
        type=_size,
        metavar="WxH",
        help="The sensor's width and height in pixels, such as 640x480. It is needed only if the "
        "file does not state them.",
    )
    parser.add_argument(
        "--time-unit",
        choices=UNITS_NS,
        help="The unit of the timestamps in a NumPy, HDF5 or text file. The default is us, or s "
        "for the MVSEC dataset's layout and for text whose times have fractions.",
    )


def _size(text: str) -> tuple[int, int]:
    sides = re.fullmatch(r"\s*(\d{1,9})\s*[xX\u00d7,]\s*(\d{1,9})\s*", text)
    if sides is None:
        raise ArgumentTypeError(f"must be a width and a height, such as 640x480, not {text!r}")
    return int(sides[1]), int(sides[2])


def read_recording(arguments: Namespace, announce: bool = True) -> Recording:
    """``announce`` prints which events and frames are in use."""
    from hmnet_ros.recordings import open_recording

    topics = arguments.events_topic, arguments.image_topic
    recording = open_recording(arguments.recording, *topics, arguments.sensor, arguments.time_unit)
    if announce:
        print(recording.describe_input(), flush=True)
    return recording


def player_arguments(arguments: Namespace, recording: Recording, rate: float) -> list[str]:
    """The arguments that make ``hmnet play`` read the recording as this command does."""
    options = {
        "rate": rate,
        "events-topic": arguments.events_topic,
        "image-topic": arguments.image_topic,
        "sensor": f"{recording.width}x{recording.height}",
        "time-unit": arguments.time_unit,
    }
    given = (f"--{name}={value}" for name, value in options.items() if value is not None)
    return [str(recording.path.absolute()), *given]


def add_calibration(parser: ArgumentParser) -> None:
    text = (
        "The event camera's calibration, as the YAML file that camera_calibration writes. "
        "It replaces any camera_info in the recording."
    )
    parser.add_argument("--calibration", metavar="FILE", help=text)


def given_calibration(arguments: Namespace, recording: Recording) -> Calibration | None:
    from hmnet_ros.geometry.calibration import read_calibration

    sensor = recording.width, recording.height
    return read_calibration(arguments.calibration, sensor) if arguments.calibration else None


def event_camera(arguments: Namespace, recording: Recording, focal_px: float) -> Calibration | None:
    """The calibration of ``--calibration``, or the recorded one. ``focal_px`` overrules both."""
    from hmnet_ros.geometry.calibration import pinhole

    known = given_calibration(arguments, recording) or recording.calibration()
    return pinhole(recording.width, recording.height, focal_px) if focal_px else known


def add_registration(parser: ArgumentParser) -> None:
    """The options for a separate frame camera. They need :func:`add_calibration` too."""
    add_settings(parser, RegistrationOptions)


def register_frames(arguments: Namespace, recording: Recording) -> None:
    """Align a separate camera's frames as the options say, and print what becomes of them."""
    options = read_settings(arguments, RegistrationOptions)
    if report := recording.register_frames(options, given_calibration(arguments, recording)):
        print(report, flush=True)


def add_storage(parser: ArgumentParser) -> None:
    text = "How the bag is stored. ROS 2 Humble plays mcap only with a plugin. (default: mcap)"
    parser.add_argument("--storage", choices=STORAGES, default=STORAGES[0], help=text)


def total_faults(*counters: Counters) -> dict[str, int]:
    """The sum of each fault's counts, under its name with spaces for underscores."""
    total = sum((Counter(each.faults()) for each in counters), Counter[str]())
    return {fault.replace("_", " "): count for fault, count in total.items()}


def print_faults(*counters: Counters) -> None:
    for fault, count in total_faults(*counters).items():
        print(f"{fault}: {count}")


def add_output(parser: ArgumentParser, default: str) -> None:
    parser.add_argument(
        "-o", "--output", type=Path, help=f"The folder to write to (default: {default})."
    )
    parser.add_argument(
        "--overwrite",
        action="store_true",
        help="Replace the results of an earlier run in that folder.",
    )


def output_folder(
    arguments: Namespace, default: str, names: Sequence[str], inputs: Iterable[Path] = ()
) -> OutputFolder:
    return OutputFolder(arguments.output or Path(default), names, arguments.overwrite, inputs)


def add_task(parser: ArgumentParser) -> None:
    text = (
        "Which task to run. With --model, the default is that model's task. "
        "Otherwise it is detection."
    )
    parser.add_argument("--task", choices=TASKS, help=text)


def add_threads(parser: ArgumentParser) -> None:
    text = "How many CPU threads the model may use. The default, 0, is one for each core."
    parser.add_argument("--threads", metavar="N", help=text)


def use_threads(arguments: Namespace) -> int | None:
    """Hold torch to ``--threads``, without importing it. Returns that number, if one was given."""
    threads: int = _THREADS.parse("threads", arguments.threads or "0")
    if threads:
        os.environ["OMP_NUM_THREADS"] = str(threads)
        if torch := sys.modules.get("torch"):
            torch.set_num_threads(threads)
    return threads or None
