"""What decides a training run."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from hmnet_ros.errors import SettingError
from hmnet_ros.models import ceutrack, hmnet
from hmnet_ros.settings import Settings, setting
from hmnet_ros.simulation.generator import SceneGenerator
from hmnet_ros.simulation.rigs import RIGS
from hmnet_ros.simulation.scene import Scene
from hmnet_ros.simulation.textures import Textures
from hmnet_ros.tasks import TASKS


@dataclass(frozen=True)
class Recipe(Settings):
    """The defaults are those of the bundled detector."""

    task: str = setting("detection", "What to train for.", choices=tuple(TASKS))
    variant: str = setting(
        "nano", "The architecture.", choices=tuple(hmnet.VARIANTS | ceutrack.VARIANTS)
    )
    start_from: str = setting("", "A model whose weights and architecture to start from.")
    dataset: str = setting("", "A dataset's split, or your labels, instead of generated scenes.")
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
        "For segmentation: train only the frame detail, on single frames. Adds it if need be.",
    )
    freeze_detail: bool = setting(False, "Keep a segmenter's frame detail as it is.")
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
        0.0, "With a dataset: the share of rounds that are of generated scenes.", limits=(0, 1)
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
        0.0, "Focal length over width. 0 is any; metric depth needs one.", limits=(0, 10)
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
        if self.stills and (self.task != "segmentation" or self.dataset or self.freeze_detail):
            raise SettingError("stills needs --task segmentation, and no dataset or freeze_detail")

    def scenes(self) -> Callable[..., Scene]:
        """:meth:`SceneGenerator.generate`, with this recipe's imagery and scene settings."""
        scenes = SceneGenerator(Textures(Path(self.imagery) if self.imagery else None))
        rig = None if self.rig == "any" else self.rig
        return partial(scenes.generate, rig=rig, lens=self.lens, furniture=self.furniture)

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
