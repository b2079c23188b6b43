"""What the datasets have in common."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hmnet_ros.datasets.classes import class_ids, reindexed
from hmnet_ros.datasets.labels import digest
from hmnet_ros.errors import RecordingError
from hmnet_ros.events import SECOND, Events, Frame
from hmnet_ros.events.windows import MAX_GAP_NS
from hmnet_ros.models.hmnet import ModelSpec
from hmnet_ros.recordings.timing import end_ns, start_ns, with_stream_time


@dataclass(frozen=True)
class LabelledSequence:
    """One labelled recording, which is read only on demand. Times are on its events' clock."""

    name: str
    sensor: tuple[int, int]
    start_ns: int
    """Where the protocol starts its first window."""
    items: Callable[[bool, int], Iterable[Events | Frame]]
    """Given whether frames are wanted, and from when on. Earlier items may come too."""
    label_times_ns: NDArray[np.int64]
    label: Callable[[int], Any]
    """By its number: ``Labels``, a class mask, or depth in metres."""

    def check_overlap(self, end_ns: int) -> None:
        """Raises :class:`RecordingError` if no label lies within events that end then."""
        times_ns = self.label_times_ns
        if len(times_ns) and not ((times_ns >= self.start_ns) & (times_ns <= end_ns)).any():
            raise RecordingError(
                f"the labels of {self.name}, from {times_ns[0] / SECOND:.3f} s on, lie outside "
                f"its events, which start at {self.start_ns / SECOND:.3f} s"
            )

    def map(self, number: int) -> NDArray[Any]:
        """A label that must cover the sensor."""
        label = self.label(number)
        if label.shape[::-1] != self.sensor:
            raise RecordingError(
                f"{self.name} has a label of shape {label.shape}, but events of {self.sensor[::-1]}"
            )
        return label


class Dataset(NamedTuple):
    name: str
    """For one of the paper's, its key in the catalogue."""
    spec: ModelSpec
    """Of a model for it: the task, the sensor, and the classes or the range."""
    takes: list[LabelledSequence]

    def in_classes(self, classes: tuple[str, ...]) -> Dataset:
        """With boxes that index these classes, matched by name."""
        if self.spec.task != "detection":
            return self
        ids = class_ids(self.spec.classes, classes)

        def converted(take: LabelledSequence) -> LabelledSequence:
            return replace(take, label=lambda number: reindexed(take.label(number), ids))

        return Dataset(
            self.name, replace(self.spec, classes=classes), [*map(converted, self.takes)]
        )

    def digest(self) -> str:
        """Of masks and depth, which would take long to read, it covers only the times."""
        boxed = self.spec.task == "detection"
        instants = (
            (f"{take.name} {t_ns}", take.label(number) if boxed else None)
            for take in self.takes
            for number, t_ns in enumerate(take.label_times_ns.tolist())
        )
        return digest(instants, self.spec.classes)


def first_time_ns(items: Iterable[Events | Frame], path: Path) -> int:
    """That of the first event which is no stray."""
    for now_ns, item in with_stream_time(items):
        if isinstance(item, Events) and abs(end_ns(item) - now_ns) <= MAX_GAP_NS:
            return start_ns(item)
    raise RecordingError(f"{path} holds no events")


def check_times(times_ns: NDArray[np.int64], things: Sequence[Any], path: Path) -> None:
    """Raises :class:`RecordingError` unless the times in ``path`` rise, and each thing has one."""
    if len(times_ns) != len(things):
        raise RecordingError(f"{path} has {len(times_ns)} times for {len(things)} images")
    if (np.diff(times_ns) < 0).any():
        raise RecordingError(f"the times in {path} do not rise")
