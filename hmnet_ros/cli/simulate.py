"""``hmnet simulate``: writes a generated scene, or the events of a video, as a ROS 2 bag."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from hmnet_ros.cli import arguments as shared
from hmnet_ros.common.files import refuse_existing
from hmnet_ros.common.settings import Settings, setting
from hmnet_ros.events.data import MAX_SIDE
from hmnet_ros.simulation.world.camera import RIGS

if TYPE_CHECKING:
    from hmnet_ros.simulation.filming import SimulatedSequence


@dataclass(frozen=True)
class SimulationOptions(Settings):
    """Which scenes to generate. They share no shape, texture or photograph with training's."""

    seed: int = setting(
        0,
        "The random seed. The same seed gives the same scene and the same sensor.",
        limits=(0, 1e9),
    )
    rig: str = setting("drive", "How the camera is mounted and moved.", choices=tuple(RIGS))
    duration: float = setting(4.0, "How long the generated sequence lasts.", "s", (0.2, 20))
    width: int = setting(346, "The width of the simulated sensor.", "px", (32, MAX_SIDE))
    height: int = setting(260, "The height of the simulated sensor.", "px", (32, MAX_SIDE))
    lens: float = setting(
        0.75,
        "The focal length divided by the sensor's width. 0 draws one at random from 0.6 to 1.4.",
        limits=(0, 10),
    )
    imagery: str = setting(
        "",
        "A folder of photographs with COCO annotations. Those of its val split are used as "
        "textures and cut-out objects. Without it, all textures are procedural.",
    )

    def sequences(self, split: str = "val", box_all: bool = False) -> Iterator[SimulatedSequence]:
        """An endless series of sequences, one for each seed from this one on."""
        from hmnet_ros.simulation.filming import SimulatedSequence
        from hmnet_ros.simulation.world.generator import SceneGenerator
        from hmnet_ros.simulation.world.textures import Textures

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
    text = "The folder to write the bag to. It must not exist yet."
    parser.add_argument("output", type=Path, help=text)
    text = (
        "Simulate the events of this video file instead of a generated scene. The whole video is "
        "converted, and the bag has no labels."
    )
    parser.add_argument("--video", type=Path, help=text)
    shared.add_storage(parser)
    shared.add_settings(parser, SimulationOptions)


def run(arguments: Namespace) -> None:
    from hmnet_ros.common.rng import Rng
    from hmnet_ros.simulation.export import export_items, export_sequence
    from hmnet_ros.simulation.video import simulate_video

    options = shared.read_settings(arguments, SimulationOptions)
    refuse_existing(arguments.output)
    if arguments.video:
        sensor = options.width, options.height
        items = simulate_video(arguments.video, sensor, Rng(options.seed))
        export_items(items, sensor, arguments.output, arguments.storage)
        print(f"Wrote {arguments.output}")
        return
    export_sequence(next(options.sequences()), arguments.output, arguments.storage)
    print(f"Wrote {arguments.output}, with labels.json and truth/")
