"""A folder that ``hmnet label`` wrote: labels in COCO's format, and the name of their recording."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hmnet_ros.datasets.classes import class_ids, distinct
from hmnet_ros.datasets.coco import AnnotatedImage, check_task, read_annotations
from hmnet_ros.datasets.maps import DepthMap
from hmnet_ros.datasets.sequences import Dataset, LabelledSequence, first_time_ns
from hmnet_ros.errors import RecordingError
from hmnet_ros.geometry.calibration import read_calibration
from hmnet_ros.geometry.registration_options import RegistrationOptions
from hmnet_ros.models.hmnet import VARIANTS, ModelSpec
from hmnet_ros.recordings import Recording, open_recording
from hmnet_ros.recordings.coco import ANNOTATIONS, parsing_json
from hmnet_ros.recordings.random_access import RandomAccessCache

FORMAT_VERSION = 3
"""Format 2 has only boxes, and no registration of the frames. Format 1 also lacks ``time_unit``."""
SOURCE = "source.json"
_NAME = "own labels"
_FILES = ("path", "calibration", "frame_calibration", "frame_homography")
"""These are stored relative to the folder, so that labels and recording can move together."""


class RecordingSource(NamedTuple):
    """The recording that was labelled, and the options with which it was read."""

    path: str
    events_topic: str | None
    image_topic: str | None
    sensor: tuple[int, int]
    time_unit: str | None = None
    calibration: str = ""
    frame_rotation: str = ""
    frame_calibration: str = ""
    frame_homography: str = ""

    def open(self) -> Recording:
        recording = open_recording(
            self.path, self.events_topic, self.image_topic, self.sensor, self.time_unit
        )
        options = {name: getattr(self, name) for name in RegistrationOptions.declarations()}
        if any(options.values()):
            calibration = read_calibration(self.calibration) if self.calibration else None
            recording.register_frames(RegistrationOptions(**options), calibration)
        return recording

    def write(self, folder: Path, destination: Path) -> None:
        """Write ``source.json`` into a folder that will then move to ``destination``."""
        fields = self._asdict()
        for name in filter(fields.get, _FILES):
            file = Path(fields[name].removeprefix("file://")).expanduser()
            fields[name] = os.path.relpath(file.resolve(), destination.resolve())
        (folder / SOURCE).write_text(json.dumps({"format": FORMAT_VERSION} | fields, indent=1))


def picture_name(t_ns: int) -> str:
    """It holds the time, because a file's name is the one thing that annotation tools keep."""
    return f"{t_ns:019d}.png"


def read(path: Path, task: str) -> Dataset | None:
    """Read one folder of labels, or a folder of such folders. None if the path is neither."""
    sources = [*path.glob(SOURCE)] or sorted(path.glob(f"*/{SOURCE}"))
    if not sources:
        return None
    recordings = {source.parent: _open(source) for source in sources}
    files = {folder: read_annotations(folder / ANNOTATIONS) for folder in recordings}
    check_task(path, task, files.values())
    files = {folder: file for folder, file in files.items() if task in file.classes}
    classes = distinct(name for file in files.values() for name in file.classes[task])
    sensor, *others = {(recordings[each].width, recordings[each].height) for each in files}
    if others or any(len(file.classes[task]) != len(classes) for file in files.values()):
        raise RecordingError(f"the labels under {path} differ in their classes or sensor sizes")
    maps = (image.maps.get(task) for file in files.values() for image in file.images)
    focal_px = next((each.focal_px for each in maps if isinstance(each, DepthMap)), 0.0)
    sequences = []
    for folder, file in files.items():
        with parsing_json(folder / ANNOTATIONS):
            images = _by_time(file.labelled_for(task), sensor)
        ids = class_ids(file.classes[task], classes)
        labels: dict[int, Any] = {
            t_ns: image.maps.get(task, image.labels).reindexed(ids)
            for t_ns, image in images.items()
        }
        sequences.append(_sequence(folder.name, recordings[folder], labels, focal_px))
    origin, lens = f"the labels {path.name}", focal_px / sensor[0]
    spec = ModelSpec(VARIANTS["nano"], classes, sensor, origin, task, lens=lens)
    return Dataset(_NAME, spec, sequences)


def _open(source: Path) -> Recording:
    with parsing_json(source):
        fields = json.loads(source.read_bytes())
        if fields.pop("format") > FORMAT_VERSION:
            raise RecordingError(f"{source} is from a later release: upgrade hmnet_ros")
        files = {name: str(source.parent / fields[name]) for name in filter(fields.get, _FILES)}
        return RecordingSource(**fields | files).open()


def _sequence(
    name: str, recording: Recording, labels: dict[int, Any], focal_px: float
) -> LabelledSequence:
    """All depth in a dataset goes with one focal length, so that of another lens is converted."""
    depths = {t: x.through_lens(focal_px) for t, x in labels.items() if isinstance(x, DepthMap)}
    times_ns, cached = sorted(labels), cache(lambda: RandomAccessCache(recording))
    return LabelledSequence(
        name,
        (recording.width, recording.height),
        first_time_ns(recording, recording.path),
        lambda frames, from_ns: cached().since(from_ns, frames),
        np.array(times_ns, np.int64),
        lambda number: (depths or labels)[times_ns[number]],
        plain_arrays=False,
        nominal_depth=any(each.nominal for each in depths.values()),
    )


def _by_time(
    images: Iterable[AnnotatedImage], sensor: tuple[int, int]
) -> dict[int, AnnotatedImage]:
    timed = {}
    for image in images:
        name = image.file_name
        time = re.search(r"(?<!\d)\d{19}(?!\d)", re.split(r"[/\\]", name)[-1])
        if time is None or int(time[0]) in timed:
            raise ValueError(f"the name {name} must hold a time of its own, in 19 digits")
        if image.size != sensor:
            raise ValueError(f"{name} is of size {image.size}, but its events are of {sensor}")
        timed[int(time[0])] = image
    return timed
