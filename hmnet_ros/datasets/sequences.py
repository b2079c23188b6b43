"""Datasets of labelled recordings, in one form for training and evaluation."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hmnet_ros.datasets.classes import class_ids
from hmnet_ros.datasets.coco import DEPTH
from hmnet_ros.datasets.labels import NO_OBJECTS, digest
from hmnet_ros.errors import RecordingError
from hmnet_ros.events import SECOND, Events, Frame
from hmnet_ros.events.jumps import end_ns, is_near, start_ns, with_stream_time
from hmnet_ros.models.hmnet import ModelSpec


@dataclass(frozen=True)
class LabelledSequence:
    """One labelled recording, which is read only on demand. Times are on its events' clock."""

    name: str
    sensor: tuple[int, int]
    start_ns: int
    """The start of the first window when the sequence is evaluated."""
    items: Callable[[bool, int], Iterable[Events | Frame]]
    """``items(with_frames, from_ns)`` reads the stream. Some earlier items may come as well."""
    label_times_ns: NDArray[np.int64]
    label: Callable[[int], Any]
    """``label(index)`` gives ``Labels``, or a map for :meth:`dense_label` to read."""
    plain_arrays: bool = True
    """Whether its labels are arrays, which are slow to read and keep their class ids."""
    nominal_depth: bool = False
    """Whether its depths are those of another lens than the camera's, and so not true metres."""

    def check_overlap(self, end_ns: int) -> None:
        """Raise :class:`RecordingError` if all labels lie outside events that end at this time."""
        times_ns = self.label_times_ns
        if len(times_ns) and not ((times_ns >= self.start_ns) & (times_ns <= end_ns)).any():
            raise RecordingError(
                f"the labels of {self.name}, from {times_ns[0] / SECOND:.3f} s on, lie outside "
                f"its events, which start at {self.start_ns / SECOND:.3f} s"
            )

    def dense_label(self, number: int) -> NDArray[Any]:
        """A class mask, or a depth map in metres, checked to be of the sensor's size."""
        label = self.label(number)
        if not self.plain_arrays:
            return label.read(self.sensor)
        if label.shape[::-1] != self.sensor:
            raise RecordingError(
                f"{self.name} has a label of shape {label.shape}, but events of {self.sensor[::-1]}"
            )
        return label


class Dataset(NamedTuple):
    """Labelled recordings of one sensor size, for one task."""

    name: str
    """For a dataset of the HMNet paper, this is its key in ``models.catalogue.DATASETS``."""
    spec: ModelSpec
    """Describes a model for it: the task, the sensor, and the classes or the depth range.
    Its ``lens`` is that which the depths go with, or 0 if the labels give no focal length."""
    sequences: list[LabelledSequence]

    @property
    def nominal_depth(self) -> bool:
        """Whether it is for depth, and some of that is not in true metres."""
        return any(sequence.nominal_depth for sequence in self.sequences)

    @property
    def own_camera(self) -> bool:
        """Whether it is a user's depth in true metres, which needs no focal length to be learnt."""
        published = any(sequence.plain_arrays for sequence in self.sequences)
        return self.spec.task == DEPTH and not (published or self.nominal_depth)

    def in_classes(self, classes: tuple[str, ...]) -> Dataset:
        """The same dataset with class ids that index these classes, matched by name."""
        if any(sequence.plain_arrays for sequence in self.sequences):
            return self
        ids = class_ids(self.spec.classes, classes)

        def converted(sequence: LabelledSequence) -> LabelledSequence:
            return replace(sequence, label=lambda number: sequence.label(number).reindexed(ids))

        return Dataset(
            self.name, replace(self.spec, classes=classes), [*map(converted, self.sequences)]
        )

    def digest(self) -> str:
        """A hash of the labels. Of those that are plain arrays, only the times count."""
        instants = (
            (
                f"{sequence.name} {t_ns}",
                NO_OBJECTS if sequence.plain_arrays else sequence.label(number),
            )
            for sequence in self.sequences
            for number, t_ns in enumerate(sequence.label_times_ns.tolist())
        )
        return digest(instants, self.spec.classes)


def first_time_ns(items: Iterable[Events | Frame], path: Path) -> int:
    """The time of the first event, disregarding strays whose time is far from the others."""
    for now_ns, item in with_stream_time(items):
        if isinstance(item, Events) and is_near(end_ns(item), now_ns):
            return start_ns(item)
    raise RecordingError(f"{path} holds no events")


def check_times(times_ns: NDArray[np.int64], images: Sequence[Any], path: Path) -> None:
    """Raise :class:`RecordingError` unless the times from ``path`` rise, one for each image."""
    if len(times_ns) != len(images):
        raise RecordingError(f"{path} has {len(times_ns)} times for {len(images)} images")
    if (np.diff(times_ns) < 0).any():
        raise RecordingError(f"the times in {path} do not rise")
