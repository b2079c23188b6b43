"""What samplers film: generated scenes, and labelled pictures."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

from hmnet_ros.common.rng import Rng
from hmnet_ros.datasets import PictureDataset
from hmnet_ros.models.hmnet import ModelSpec
from hmnet_ros.simulation.world.generator import SceneGenerator
from hmnet_ros.simulation.world.scene import Scene
from hmnet_ros.simulation.world.textures import Textures
from hmnet_ros.training.samplers.collages import CollageGenerator
from hmnet_ros.training.samplers.picture_maps import PictureViews
from hmnet_ros.training.settings import SceneSettings
from hmnet_ros.training.tasks import HMNET_TASKS

_DEPTH_LENSES = (0.46, 1.62)
"""In sensor widths. They reach a little past those for which depth is to be right."""


def scene_generator(settings: SceneSettings, has_lens: bool = False) -> Callable[..., Scene]:
    """:meth:`SceneGenerator.generate`, with the settings filled in.

    A model that ``has_lens`` must serve any other, and so sees a wider range of them.
    """
    scenes = SceneGenerator(Textures(Path(settings.imagery) if settings.imagery else None))

    def generate(seed: int, **options: Any) -> Scene:
        rng = Rng(f"settings {seed}")
        own: dict[str, Any] = {
            "rig": None if settings.rig == "any" else settings.rig,
            "lens": settings.lens or (rng.log_uniform(*_DEPTH_LENSES) if has_lens else 0.0),
            "furniture": settings.furniture,
            "queues": rng.bernoulli(settings.queue_share),
        }
        return scenes.generate(seed, **own | options)

    return generate


def picture_generator(
    dataset: PictureDataset | None, spec: ModelSpec
) -> CollageGenerator | PictureViews | None:
    if dataset is None:
        return None
    if HMNET_TASKS[spec.task].dense_labels:
        return PictureViews(dataset, spec.focal_px or 1)
    return CollageGenerator(dataset)
