"""What training needs to know about each task. A new task is a new row of ``TRAINING_TASKS``."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from hmnet_ros.models import ceutrack, hmnet
from hmnet_ros.simulation.world.scene import CLASSES, SURFACES
from hmnet_ros.training.losses import objectives
from hmnet_ros.training.losses.dense import UNLABELLED


class DenseLabels(NamedTuple):
    """Labels with a value for each pixel."""

    rendered: str
    """The field of a ``SyntheticClip`` that holds them."""
    unlabelled: float
    """The value that the loss skips, which fills the margins of an augmented label."""


@dataclass(frozen=True)
class HMNetTask:
    """How one of HMNet's heads is trained."""

    objective: objectives.Objective
    scene_classes: tuple[str, ...]
    """The classes that generated scenes teach."""
    dense_labels: DenseLabels | None
    """None if the labels are boxes."""
    people_factor: int = 1
    """Multiplies the number of pedestrians in a generated scene."""
    trains_on_stills: bool = False
    has_frame_detail: bool = False
    """Whether the head can read a frame detail branch."""
    inherits_lens: bool = True
    """Whether a model that starts from another task's model keeps to that one's focal length."""


@dataclass(frozen=True)
class TrainingTask:
    variants: Mapping[str, Any]
    hmnet: HMNetTask | None
    """None for a tracker, which is a CEUTrack and trains on pairs of crops."""
    own_settings: tuple[str, ...] = ()
    """The settings that not every task uses."""


TRAINING_TASKS = {
    "detection": TrainingTask(
        hmnet.VARIANTS,
        HMNetTask(
            objectives.detection_terms,
            CLASSES,
            dense_labels=None,
            people_factor=3,  # they are rarer than cars, and harder to learn
            trains_on_stills=True,
            inherits_lens=False,
        ),
        own_settings=("least_box",),
    ),
    "segmentation": TrainingTask(
        hmnet.VARIANTS,
        HMNetTask(
            objectives.segmentation_terms,
            SURFACES,
            DenseLabels("surfaces", UNLABELLED),
            trains_on_stills=True,
            has_frame_detail=True,
        ),
        own_settings=("class_balance",),
    ),
    "depth": TrainingTask(
        hmnet.VARIANTS,
        HMNetTask(objectives.depth_terms, (), DenseLabels("depth_m", 0)),
        own_settings=("sky_weight",),
    ),
    "tracking": TrainingTask(ceutrack.VARIANTS, hmnet=None),
}
HMNET_TASKS = {name: task.hmnet for name, task in TRAINING_TASKS.items() if task.hmnet}
