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
from hmnet_ros.datasets.coco import ANNOTATIONS, CocoImage, read_coco, write_coco
from hmnet_ros.datasets.labels import Labels
from hmnet_ros.datasets.sequences import Dataset, LabelledSequence, first_time_ns
from hmnet_ros.errors import RecordingError
from hmnet_ros.models.hmnet import VARIANTS, ModelSpec
from hmnet_ros.recordings import open_recording
from hmnet_ros.recordings.random_access import RandomAccessCache

FORMAT_VERSION = 2
"""Format 1 lacks ``time_unit``."""
SOURCE = "source.json"
_NAME = "own labels"


class Source(NamedTuple):
    """The arguments of ``open_recording``."""

    path: str
    events_topic: str | None
    image_topic: str | None
    sensor: tuple[int, int]
    time_unit: str | None = None


def write(
    folder: Path,
    source: Source,
    classes: Sequence[str],
    credit: str,
    instants: Iterable[tuple[int, NDArray[np.uint8], Labels]],
) -> tuple[int, int]:
    """Returns how many pictures and boxes it wrote. A picture's name is its time."""
    (folder / "images").mkdir(parents=True)

    def images() -> Iterator[CocoImage]:
        for t_ns, picture, labels in instants:
            name = f"images/{t_ns:019d}.png"
            (folder / name).write_bytes(cv2.imencode(".png", picture[..., ::-1])[1].tobytes())
            yield CocoImage(name, source.sensor, labels)

    counts = write_coco(folder, classes, credit, images())
    (folder / SOURCE).write_text(
        json.dumps({"format": FORMAT_VERSION} | source._asdict(), indent=1)
    )
    return counts


def relative_source(source: Source, folder: Path) -> Source:
    """So that the labels and their recording can move together."""
    return source._replace(path=os.path.relpath(Path(source.path).resolve(), folder.resolve()))


def read(path: Path) -> Dataset | None:
    """From one such folder, or from a folder of them."""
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
    return Dataset(_NAME, spec, [take for part in parts for take in part.in_classes(classes).takes])


def _read_one(folder: Path) -> Dataset:
    path = folder / SOURCE
    try:
        fields = json.loads(path.read_bytes())
        if fields.pop("format") > FORMAT_VERSION:
            raise RecordingError(f"{path} is from a later release: upgrade hmnet_ros")
        source = Source(**fields)
        recording = open_recording(folder / source.path, *source[1:])
        sensor, path = (recording.width, recording.height), folder / ANNOTATIONS
        classes, images, _ = read_coco(path)
        labels = _by_time(images, sensor)
    except RecordingError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise RecordingError(f"cannot read {path}: {cause}") from error
    times_ns, spool = sorted(labels), cache(lambda: RandomAccessCache(recording))
    take = LabelledSequence(
        folder.name,
        sensor,
        first_time_ns(recording, recording.path),
        lambda frames, from_ns: spool().since(from_ns, frames),
        np.array(times_ns, np.int64),
        lambda number: labels[times_ns[number]],
    )
    return Dataset(_NAME, ModelSpec(VARIANTS["nano"], classes, sensor, folder.name), [take])


def _by_time(images: Iterable[CocoImage], sensor: tuple[int, int]) -> dict[int, Labels]:
    timed = {}
    for name, size, labels, _ in images:
        time = re.search(r"(?<!\d)\d{19}(?!\d)", re.split(r"[/\\]", name)[-1])
        if time is None or int(time[0]) in timed:
            raise ValueError(f"the name {name} must hold a time of its own, in 19 digits")
        if size != sensor:
            raise ValueError(f"{name} is of size {size}, but its events are of {sensor}")
        timed[int(time[0])] = labels
    return timed
