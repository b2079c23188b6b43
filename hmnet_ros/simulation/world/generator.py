"""Random scenes, one for each seed."""

from __future__ import annotations

from hmnet_ros.common.rng import Rng
from hmnet_ros.simulation.world.layout import Layout
from hmnet_ros.simulation.world.rigs import RIGS
from hmnet_ros.simulation.world.scene import Scene
from hmnet_ros.simulation.world.shapes import MeshCache
from hmnet_ros.simulation.world.textures import Textures


class SceneGenerator:
    """Makes one scene for each seed. Generators of different splits share no scene or shape."""

    def __init__(self, textures: Textures) -> None:
        self._models = MeshCache(textures)

    def generate(
        self,
        seed: int,
        sensor: tuple[int, int] = (346, 260),
        rig: str | None = None,
        duration_s: float = 0.3,
        window: tuple[int, int] | None = None,
        lens: float = 0.0,
        people: int = 1,
        furniture: int = 0,
        box_all: bool = False,
    ) -> Scene:
        """A scene whose traffic is in view during ``duration_s``.

        Args:
            seed: Decides everything.
            sensor: Width and height.
            rig: One of ``RIGS``, or None for any.
            duration_s: How long it will be filmed.
            window: Width and height of the only part of the sensor to render.
            lens: The focal length over the width, or 0 for any.
            people: A factor on the number of pedestrians outdoors. Above 1, some come close.
            furniture: The most poles, signs and trees to add. Any also brings more fences.
            box_all: Give distractors and scenery boxes too, with the class id -1.
        """
        rng = Rng(f"{self._models.textures.split} {seed}")
        rig = rig or rng.choices(list(RIGS), list(RIGS.values()))[0]
        layout = Layout(self._models, rng, rig, sensor, duration_s, window, lens)
        return layout.build(people, furniture, box_all)
