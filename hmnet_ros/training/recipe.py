"""What decides a training run."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from hmnet_ros.common.settings import Settings, setting
from hmnet_ros.common.tasks import TASKS
from hmnet_ros.errors import SettingError
from hmnet_ros.models import ceutrack, hmnet
from hmnet_ros.simulation.world.generator import SceneGenerator
from hmnet_ros.simulation.world.rigs import RIGS
from hmnet_ros.simulation.world.scene import Scene
from hmnet_ros.simulation.world.textures import Textures
from hmnet_ros.training.pretrained import MOBILENET


@dataclass(frozen=True)
class Recipe(Settings):
    """The defaults train a narrow detector on generated scenes."""

    task: str = setting("detection", "What to train for.", choices=tuple(TASKS))
    variant: str = setting(
        "nano", "The architecture.", choices=tuple(hmnet.VARIANTS | ceutrack.VARIANTS)
    )
    start_from: str = setting("", "A model whose weights and architecture to start from.")
    pretrained: str = setting(
        MOBILENET,
        "The first weights of the mobile variant's image encoder: a name on the Hugging Face hub, "
        "or a file. An empty text starts from random weights.",
    )
    dataset: str = setting(
        "",
        "What to train on instead of generated scenes: a split of one of the paper's datasets, "
        "a folder that `hmnet label` wrote, or labelled pictures in COCO folders or archives.",
    )
    classes: str = setting(
        "",
        "With pictures: the classes to learn, each from those of the dataset, as in "
        "car=car+bus+truck,pedestrian=person,rider. By default they are the dataset's own.",
    )
    validation: str = setting("", "Another such, on which an HMNet is scored now and then.")
    validate_every: int = setting(1000, "Iterations, and also at the end.", limits=(1, 1e8))
    readout: int = setting(
        0,
        "Another width for an HMNet's readouts, neck and head, which start afresh.",
        limits=(0, 1024),
    )
    add_frames: bool = setting(False, "Give a model without one an image branch, for RGB.")
    stills: bool = setting(
        False,
        "Train only what reads single frames: a detector's image encoder, or a segmenter's frame "
        "detail, which is added if need be.",
    )
    freeze_detail: bool = setting(False, "Keep what `stills` trains as it is, and train the rest.")
    freeze_encoder: bool = setting(
        False,
        "Keep the mobile variant's image encoder as it is, but not the boxes that it proposes.",
    )
    freeze_norm: bool = setting(
        False, "Keep batch normalisation's statistics, and use no dropout. Suits small batches."
    )
    optimiser: str = setting(
        "muon", "adamw is the paper's, with its cosine schedule.", choices=("muon", "adamw")
    )
    share_without_frames: float = setting(0.4, "Of an HMNet's clips.", limits=(0, 1))
    segment_steps: int = setting(
        40, "With a dataset: the steps that gradients pass through.", limits=(28, 2000)
    )
    segments: int = setting(1, "With a dataset: segments in a clip.", limits=(1, 100))
    zoom: float = setting(
        1.0, "With a dataset: a clip is enlarged or shrunk by up to this factor.", limits=(1, 4)
    )
    crop: float = setting(1.0, "With a dataset: the share of each side to see.", limits=(0.1, 1))
    generated_share: float = setting(
        0.0, "With a dataset: the share of the training that is on generated scenes.", limits=(0, 1)
    )
    least_box: float = setting(
        12.0, "With a dataset: a box of a shorter diagonal is background.", "px", (1, 1000)
    )
    most_events: int = setting(
        100_000_000, "With a dataset: a clip is thinned to this many.", limits=(1, 1e10)
    )
    imagery: str = setting("", "A folder of photographs for textures and cut-outs.")
    rig: str = setting("any", "How the camera is mounted.", choices=("any", *RIGS))
    lens: float = setting(
        0.0,
        "The focal length of generated scenes, over the sensor's width. Metric depth needs one. "
        "0 keeps that of the model to start from, and is otherwise any.",
        limits=(0, 10),
    )
    class_balance: float = setting(
        0.0, "For segmentation: how much more rare classes weigh. 0 is the paper's.", limits=(0, 1)
    )
    sky_weight: float = setting(
        0.0, "For depth: the weight of pixels past the range. 0 is the paper's.", limits=(0, 1)
    )
    furniture: int = setting(
        0, "The most poles, signs and trees to add to a scene, with more fences.", limits=(0, 100)
    )
    iterations: int = setting(4100, "Optimiser steps.", limits=(1, 1e8))
    batch: int = setting(32, "Streams or pairs in a batch, over all processes.", limits=(2, 4096))
    learning_rate: float = setting(6e-3, "The highest learning rate.", limits=(1e-7, 1))
    replays: float = setting(2.5, "How often a scene is used, on average.", limits=(1, 1e6))
    full_size_share: float = setting(
        0.3,
        "Of batches that see whole sensors instead of windows. It rises from none to twice this.",
        limits=(0, 1),
    )
    precision: str = setting(
        "float32", "bfloat16 is faster where the processor has it.", choices=("float32", "bfloat16")
    )
    seed: int = setting(0, "Decides the first weights and all data.", limits=(0, 1e6))

    def __post_init__(self) -> None:
        super().__post_init__()
        variants = (ceutrack if self.task == "tracking" else hmnet).VARIANTS
        if self.variant not in variants:
            raise SettingError(f"for {self.task}, variant must be one of {', '.join(variants)}")
        if self.validation and self.task == "tracking":
            raise SettingError("validation is for HMNet: score a tracker with `hmnet eval`")
        if self.stills and (self.task in ("depth", "tracking") or self.freeze_detail):
            raise SettingError(
                "stills needs --task segmentation or detection, and no freeze_detail"
            )

    def scenes(self, lens: float = 0.0) -> Callable[..., Scene]:
        """:meth:`SceneGenerator.generate`, with this recipe's imagery and scene settings.

        ``lens`` serves where the recipe gives none.
        """
        scenes = SceneGenerator(Textures(Path(self.imagery) if self.imagery else None))
        rig = None if self.rig == "any" else self.rig
        return partial(scenes.generate, rig=rig, lens=self.lens or lens, furniture=self.furniture)

    def full_size_share_at(self, iteration: int) -> float:
        return 2 * self.full_size_share * iteration / self.iterations

    def learning_rate_at(self, iteration: int) -> float:
        """For Muon a short rise, a plateau, and a straight fall to zero over the last 70%."""
        if self.optimiser == "adamw":
            height = (1 + math.cos(math.pi * iteration / self.iterations)) / 2
            return 1e-7 + (self.learning_rate - 1e-7) * height
        rise = (iteration + 1) / min(100, self.iterations / 10)
        fall = (1 - iteration / self.iterations) / 0.7
        return self.learning_rate * min(rise, 1, fall)
