"""Eventscape: ``Town*/sequence_*`` folders of events, RGB frames and depth."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hmnet_ros.datasets.files import files_in_order, read_image, read_lines
from hmnet_ros.datasets.sequences import LabelledSequence, check_times, first_time_ns
from hmnet_ros.errors import RecordingError, reraise
from hmnet_ros.events import MS, Events, Frame
from hmnet_ros.events.synchronizer import with_frames
from hmnet_ros.models.catalogue import DATASETS
from hmnet_ros.recordings import open_recording
from hmnet_ros.recordings.event_file import microseconds

NAME = "eventscape"


def read(folder: Path) -> list[LabelledSequence]:
    """The sequences under a folder of towns, under one town, or in one sequence's folder."""
    found = (path for depth in range(3) for path in folder.glob("*/" * depth + "events/data"))
    return [_sequence(path.parent.parent) for path in sorted(found)]


def _stamped(folder: Path, *suffixes: str) -> tuple[list[Path], NDArray[np.int64]]:
    files, table = files_in_order(folder, *suffixes), folder / "timestamps.txt"
    failure = f"each line of {table} must end in a time in seconds"
    with reraise(RecordingError, failure, ValueError, cause=False):
        seconds = np.array([words[-1] for words in read_lines(table)], float)
    times_ns = microseconds(seconds) * 1000
    check_times(times_ns, files, table)
    return files, times_ns


def _sequence(folder: Path) -> LabelledSequence:
    def events(files: list[Path]) -> Iterator[Events]:
        parts = (
            open_recording(path, sensor=DATASETS[NAME].sensor, time_unit="us") for path in files
        )
        return (item for part in parts for item in part if isinstance(item, Events))

    def first_ns(path: Path) -> int:
        return next((int(part.t_ns[0]) for part in events([path])), 2**63)  # errs on the early side

    def items(frames: bool, from_ns: int) -> Iterator[Events | Frame]:
        files = files_in_order(folder / "events/data", ".npz")
        later = bisect_left(files, from_ns, key=first_ns) if from_ns > 0 else 0
        chunks = events(files[max(0, later - 1) :])
        if not frames:
            return chunks
        images, stamps_ns = _stamped(folder / "rgb/data", ".png", ".jpg")
        return with_frames(chunks, stamps_ns, lambda number: read_image(images[number]), from_ns)

    def label(number: int) -> NDArray[Any]:
        with reraise(RecordingError, f"{maps[number]} is damaged", ValueError, EOFError):
            return np.load(maps[number])

    maps, times_ns = _stamped(folder / "depth/data", ".npy")
    start_ns = first_time_ns(items(False, 0), folder) // MS * MS
    name = f"{folder.parent.name}/{folder.name}"
    return LabelledSequence(name, DATASETS[NAME].sensor, start_ns, items, times_ns, label)
