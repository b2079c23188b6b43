"""What the datasets have in common."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hmnet_ros.errors import RecordingError
from hmnet_ros.events import Events, Frame


@dataclass(frozen=True)
class Take:
    """One labelled recording, which is read only on demand. Times are on its events' clock."""

    name: str
    start_ns: int
    """Where the protocol starts its first window."""
    items: Callable[[bool], Iterable[Events | Frame]]
    """Given whether frames are wanted."""
    label_times_ns: NDArray[np.int64]
    label: Callable[[int], Any]
    """By its number: ``Labels``, a class mask, or depth in metres."""


class Dataset(NamedTuple):
    name: str
    """Its key in the catalogue, which has its task, sensor, classes and range."""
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
