"""``hmnet simulate``"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from hmnet_ros.cli import arguments as shared
from hmnet_ros.common.files import refuse_existing
from hmnet_ros.common.rng import Rng
from hmnet_ros.common.settings import Settings, setting
from hmnet_ros.events.data import MAX_SIDE
from hmnet_ros.simulation.export import export_drive, export_items
from hmnet_ros.simulation.sequence import SimulatedSequence
from hmnet_ros.simulation.video import simulate_video
from hmnet_ros.simulation.world.generator import SceneGenerator
from hmnet_ros.simulation.world.rigs import RIGS
from hmnet_ros.simulation.world.textures import Textures


@dataclass(frozen=True)
class DriveOptions(Settings):
    """These drives share no scene, shape, texture or photograph with those of ``hmnet train``."""

    seed: int = setting(0, "Decides the scene and the sensor.", limits=(0, 1e9))
    rig: str = setting("drive", "How the camera is mounted.", choices=tuple(RIGS))
    duration: float = setting(4.0, "Of a drive.", "s", (0.2, 20))
    width: int = setting(346, "Of the sensor.", "px", (32, MAX_SIDE))
    height: int = setting(260, "Of the sensor.", "px", (32, MAX_SIDE))
    lens: float = setting(
        0.75, "Focal length over width. 0 is any from 0.6 to 1.4.", limits=(0, 10)
    )
    imagery: str = setting(
        "", "A folder of photographs, whose val split gives textures and cut-outs."
    )

    def drives(self, split: str = "val", box_all: bool = False) -> Iterator[SimulatedSequence]:
        """One for each seed, from this one on."""
        scenes = SceneGenerator(Textures(Path(self.imagery) if self.imagery else None, split))
        for seed in count(self.seed):
            scene = scenes.generate(
                seed,
                (self.width, self.height),
                self.rig,
                self.duration,
                lens=self.lens,
                box_all=box_all,
            )
            yield SimulatedSequence(scene, seed, self.duration)


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("output", type=Path, help="The bag's folder, which must not exist.")
    text = "Simulate the events of this video, of any length, instead. It gets no labels."
    parser.add_argument("--video", type=Path, help=text)
    shared.add_settings(parser, DriveOptions)


def run(arguments: Namespace) -> None:
    options = shared.read_settings(arguments, DriveOptions)
    refuse_existing(arguments.output)
    if arguments.video:
        sensor = options.width, options.height
        items = simulate_video(arguments.video, sensor, Rng(options.seed))
        export_items(items, sensor, arguments.output)
        print(f"Wrote {arguments.output}")
        return
    export_drive(next(options.drives()), arguments.output)
    print(f"Wrote {arguments.output}, with labels.json and truth/")
