"""DSEC-Semantic: a split's folder of labels, with DSEC's events and frames unpacked near it."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from hmnet_ros.datasets.files import files_in_order, read_image, read_numbers
from hmnet_ros.datasets.sequences import LabelledSequence, check_times, first_time_ns
from hmnet_ros.errors import RecordingError
from hmnet_ros.events import MS, Events, Frame
from hmnet_ros.events.synchronizer import with_frames
from hmnet_ros.models.catalogue import DATASETS
from hmnet_ros.recordings import open_recording

NAME = "dsec"


def read(folder: Path) -> list[LabelledSequence]:
    labels = [*folder.glob("11classes"), *sorted(folder.glob("*/11classes"))]
    return [_sequence(each.parent) for each in labels]


def _find(folder: Path, name: str) -> Path:
    """Each archive unpacks to a folder of its own, so look beside the split's folder too."""
    for root in folder.parents[:3]:
        for depth in range(3):
            for path in root.glob("*/" * depth + f"{folder.name}/{name}"):
                return path
    raise RecordingError(f"there is no {folder.name}/{name} in or beside {folder.parent}")


def _times_ns(path: Path, images: list[Path]) -> NDArray[np.int64]:
    times_ns = read_numbers(path, 1).ravel().astype(np.int64) * 1000
    check_times(times_ns, images, path)
    return times_ns


def _sequence(folder: Path) -> LabelledSequence:
    recording = open_recording(
        _find(folder, "events/left/events.h5"), sensor=(640, 480), time_unit="us"
    )
    masks = files_in_order(folder / "11classes", ".png")
    width, height = DATASETS[NAME].sensor  # the labels leave out the sensor's last rows

    @cache
    def stamped_images() -> tuple[list[Path], NDArray[np.int64]]:
        images = files_in_order(_find(folder, "images/left/rectified"), ".png")
        return images, _times_ns(_find(folder, "images/timestamps.txt"), images)

    def items(frames: bool, from_ns: int) -> Iterator[Events | Frame]:
        stored = recording.since(from_ns)
        chunks = (item.inside(width, height) for item in stored if isinstance(item, Events))
        if not frames:
            return chunks
        images, stamps_ns = stamped_images()

        def frame(number: int) -> NDArray[Any]:
            size = recording.width, recording.height
            return cv2.resize(read_image(images[number]), size)[:height]

        return with_frames(chunks, stamps_ns, frame, from_ns)

    return LabelledSequence(
        folder.name,
        (width, height),
        first_time_ns(recording, recording.path) // MS * MS,
        items,
        _times_ns(folder / f"{folder.name}_semantic_timestamps.txt", masks),
        lambda number: read_image(masks[number], colour=False),
    )
