"""What the datasets have in common."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hmnet_ros.errors import RecordingError
from hmnet_ros.events import SECOND, Events, Frame
from hmnet_ros.models.hmnet import ModelSpec


@dataclass(frozen=True)
class Take:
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
    takes: list[Take]


def first_time_ns(items: Iterable[Events | Frame], path: Path) -> int:
    for item in items:
        if isinstance(item, Events):
            return int(item.t_ns[0])
    raise RecordingError(f"{path} holds no events")


def check_times(times_ns: NDArray[np.int64], things: Sequence[Any], path: Path) -> None:
    """Raises :class:`RecordingError` unless the times in ``path`` rise, and each thing has one."""
    if len(times_ns) != len(things):
        raise RecordingError(f"{path} has {len(times_ns)} times for {len(things)} images")
    if (np.diff(times_ns) < 0).any():
        raise RecordingError(f"the times in {path} do not rise")
