"""What training needs to know about each task. A new task is a new row of ``TRAINING_TASKS``."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hmnet_ros.datasets.maps import UNLABELLED
from hmnet_ros.models import ceutrack, hmnet
from hmnet_ros.simulation.world.scene import CLASSES, SURFACES
from hmnet_ros.training.losses import objectives


class DenseLabels(NamedTuple):
    """Labels with a value for each pixel."""

    rendered: str
    """The field of a ``SyntheticClip`` that holds them."""
    unlabelled: float
    """The value that the loss skips, which fills the margins of an augmented label."""
    is_distance: bool = False

    def zoomed(self, label: NDArray[Any], factor: float) -> NDArray[Any]:
        """A label for a picture that was enlarged so much: through the same lens, all is nearer."""
        return label / np.float32(factor) if self.is_distance else label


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
    has_frame_detail: bool = False
    """Whether the head can read a frame detail branch."""

    @property
    def has_lens(self) -> bool:
        """Whether its results depend on the focal length."""
        return self.dense_labels is not None and self.dense_labels.is_distance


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
        ),
        own_settings=("least_box",),
    ),
    "segmentation": TrainingTask(
        hmnet.VARIANTS,
        HMNetTask(
            objectives.segmentation_terms,
            SURFACES,
            DenseLabels("surfaces", UNLABELLED),
            has_frame_detail=True,
        ),
        own_settings=("class_balance",),
    ),
    "depth": TrainingTask(
        hmnet.VARIANTS,
        HMNetTask(objectives.depth_terms, (), DenseLabels("depth_m", 0, is_distance=True)),
        own_settings=("sky_weight",),
    ),
    "tracking": TrainingTask(ceutrack.VARIANTS, hmnet=None),
}
HMNET_TASKS = {name: task.hmnet for name, task in TRAINING_TASKS.items() if task.hmnet}
