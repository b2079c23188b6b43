"""Arguments that several commands share."""

from __future__ import annotations

import re
from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction, Namespace
from pathlib import Path
from typing import TypeVar

from hmnet_ros.files import refuse_existing
from hmnet_ros.recordings import Recording, open_recording
from hmnet_ros.recordings.formats import FORMATS
from hmnet_ros.settings import Settings
from hmnet_ros.tasks import TASKS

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
        help="Which frames to read; '' for none. By default, those beside the events.",
    )
    parser.add_argument(
        "--sensor", type=_size, metavar="WxH", help="Its size, where the file does not give it."
    )


def _size(text: str) -> tuple[int, int]:
    sides = re.fullmatch(r"\s*(\d{1,9})\s*[xX\u00d7,]\s*(\d{1,9})\s*", text)
    if sides is None:
        raise ArgumentTypeError(f"must be a width and a height, such as 640x480, not {text!r}")
    return int(sides[1]), int(sides[2])


def read_recording(arguments: Namespace) -> Recording:
    topics = arguments.events_topic, arguments.image_topic
    return open_recording(arguments.recording, *topics, arguments.sensor)


def add_output(parser: ArgumentParser, default: str) -> None:
    parser.add_argument(
        "-o", "--output", type=Path, help=f"The folder to write to (default: {default})."
    )
    parser.add_argument("--overwrite", action="store_true", help="Replace earlier results there.")


def output_files(arguments: Namespace, default: str, *names: str) -> list[Path]:
    """Paths in the output folder that may be written."""
    folder: Path = arguments.output or Path(default)
    paths = [folder / name for name in names]
    if not arguments.overwrite:
        refuse_existing(*paths)
    return paths


def add_task(parser: ArgumentParser) -> None:
    text = "Use this task's default model. Without it, the model decides, and else it is detection."
    parser.add_argument("--task", choices=TASKS, help=text)
