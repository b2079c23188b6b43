"""``hmnet export``: writes a model as ONNX graphs with a manifest."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from dataclasses import dataclass
from pathlib import Path

from hmnet_ros.cli import arguments as shared
from hmnet_ros.common.settings import Settings, setting
from hmnet_ros.errors import SettingError


@dataclass(frozen=True)
class Sensor(Settings):
    """The camera for which the graphs' shapes are fixed."""

    width: int = setting(
        0, "The width of your sensor. 0 is the one that the model was trained for.", "px", (0, 1e5)
    )
    height: int = setting(0, "The height of your sensor, likewise.", "px", (0, 1e5))


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", help="A name that `hmnet models` lists, or a checkpoint's path.")
    parser.add_argument("folder", type=Path, help="The folder to write the graphs into.")
    shared.add_settings(parser, Sensor)
    parser.add_argument(
        "--overwrite", action="store_true", help="Replace an earlier export in that folder."
    )
    shared.add_threads(parser)


def run(arguments: Namespace) -> None:
    shared.use_threads(arguments)
    given = shared.read_settings(arguments, Sensor)
    if bool(given.width) != bool(given.height):
        raise SettingError("give both --width and --height, or neither")

    from hmnet_ros.models.graphs.export import export_model

    sensor = (given.width, given.height) if given.width else None
    manifest = export_model(arguments.model, arguments.folder, sensor, arguments.overwrite)
    sides = manifest["preprocessing"].get("sensor")
    camera = "a sensor of {}x{}".format(*sides) if sides else "any sensor"
    print(f"Wrote {arguments.folder}, with {len(manifest['graphs'])} graphs for {camera}")
