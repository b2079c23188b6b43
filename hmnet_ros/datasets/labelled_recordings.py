"""A folder that ``hmnet label`` wrote: boxes in COCO's format, and the name of their recording."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from hmnet_ros.datasets.classes import distinct
from hmnet_ros.datasets.coco import AnnotatedImage, read_annotations, write_annotations
from hmnet_ros.datasets.labels import Labels
from hmnet_ros.datasets.sequences import Dataset, LabelledSequence, first_time_ns
from hmnet_ros.errors import RecordingError
from hmnet_ros.models.hmnet import VARIANTS, ModelSpec
from hmnet_ros.recordings import open_recording
from hmnet_ros.recordings.coco import ANNOTATIONS, parsing_json
from hmnet_ros.recordings.random_access import RandomAccessCache

FORMAT_VERSION = 2
"""Format 1 lacks ``time_unit``."""
SOURCE = "source.json"
_NAME = "own labels"


class RecordingSource(NamedTuple):
    """The recording that was labelled, as the arguments of ``open_recording``."""

    path: str
    events_topic: str | None
    image_topic: str | None
    sensor: tuple[int, int]
    time_unit: str | None = None


def write(
    folder: Path,
    source: RecordingSource,
    classes: Sequence[str],
    credit: str,
    instants: Iterable[tuple[int, NDArray[np.uint8], Labels]],
) -> tuple[int, int]:
    """Write a folder of labels, and return how many pictures and boxes it holds.

    Each instant is a time, an RGB picture and its labels. The picture's file name holds the time,
    because that is the one thing that annotation tools keep.
    """
    (folder / "images").mkdir(parents=True)

    def images() -> Iterator[AnnotatedImage]:
        for t_ns, picture, labels in instants:
            name = f"images/{t_ns:019d}.png"
            (folder / name).write_bytes(cv2.imencode(".png", picture[..., ::-1])[1].tobytes())
            yield AnnotatedImage(name, source.sensor, labels)

    counts = write_annotations(folder, classes, credit, images())
    (folder / SOURCE).write_text(
        json.dumps({"format": FORMAT_VERSION} | source._asdict(), indent=1)
    )
    return counts


def relative_source(source: RecordingSource, folder: Path) -> RecordingSource:
    """Make the path relative to the folder, so that labels and recording can move together."""
    return source._replace(path=os.path.relpath(Path(source.path).resolve(), folder.resolve()))


def read(path: Path) -> Dataset | None:
    """Read one folder of labels, or a folder of such folders. None if the path is neither."""
    sources = [*path.glob(SOURCE)] or sorted(path.glob(f"*/{SOURCE}"))
    if not sources:
        return None
    parts = [_read_one(each.parent) for each in sources]
    classes = distinct(name for part in parts for name in part.spec.classes)
    if any(
        (len(p.spec.classes), p.spec.sensor) != (len(classes), parts[0].spec.sensor) for p in parts
    ):
        raise RecordingError(f"the labels under {path} differ in their classes or sensor sizes")
    spec = replace(parts[0].spec, classes=classes, trained_on=f"the labels {path.name}")
    return Dataset(
        _NAME, spec, [sequence for part in parts for sequence in part.in_classes(classes).sequences]
    )


def _read_one(folder: Path) -> Dataset:
    with parsing_json(path := folder / SOURCE):
        fields = json.loads(path.read_bytes())
        if fields.pop("format") > FORMAT_VERSION:
            raise RecordingError(f"{path} is from a later release: upgrade hmnet_ros")
        source = RecordingSource(**fields)
        recording = open_recording(folder / source.path, *source[1:])
    sensor = recording.width, recording.height
    with parsing_json(path := folder / ANNOTATIONS):
        tasks, images, _ = read_annotations(path)
        classes = tasks["detection"]
        labels = _by_time(images, sensor)
    times_ns, cached = sorted(labels), cache(lambda: RandomAccessCache(recording))
    sequence = LabelledSequence(
        folder.name,
        sensor,
        first_time_ns(recording, recording.path),
        lambda frames, from_ns: cached().since(from_ns, frames),
        np.array(times_ns, np.int64),
        lambda number: labels[times_ns[number]],
        has_boxes=True,
    )
    return Dataset(_NAME, ModelSpec(VARIANTS["nano"], classes, sensor, folder.name), [sequence])


def _by_time(images: Iterable[AnnotatedImage], sensor: tuple[int, int]) -> dict[int, Labels]:
    timed = {}
    for name, size, labels, *_ in images:
        time = re.search(r"(?<!\d)\d{19}(?!\d)", re.split(r"[/\\]", name)[-1])
        if time is None or int(time[0]) in timed:
            raise ValueError(f"the name {name} must hold a time of its own, in 19 digits")
        if size != sensor:
            raise ValueError(f"{name} is of size {size}, but its events are of {sensor}")
        timed[int(time[0])] = labels
    return timed
