"""Labelled videos for tracking: COESOT, VisEvent and FE108 as downloaded, and generated ones."""

from __future__ import annotations

import logging
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hmnet_ros.common.rng import Rng
from hmnet_ros.datasets.files import files_in_order, read_image, read_lines, read_numbers
from hmnet_ros.errors import RecordingError
from hmnet_ros.events import SECOND, Events, Frame
from hmnet_ros.recordings.aedat4 import Aedat4
from hmnet_ros.simulation.filming import (
    FOOTAGE_INTERVAL_NS,
    FRAME_CONDITIONS,
    Footage,
    SimulatedSequence,
)

MIN_PRESENT = 0.25
"""A generated object with a smaller visible share counts as absent."""
_TARGETS_PER_SCENE = 3
_MIN_TARGET_AREA = 16**2
_LABELS = ("groundtruth.txt", "groundtruth_rect.txt")
_log = logging.getLogger(__name__)


class TrackingVideo(NamedTuple):
    """One target, labelled in each frame of a video."""

    name: str
    boxes: NDArray[np.float64]
    """(frames, 4): x, y, width and height, as the benchmarks store them."""
    present: NDArray[np.bool_]
    """For each frame, whether the target can be seen."""
    frames: Callable[[], Iterable[tuple[Frame, Events]]]
    """Reads the frames, each with its events."""
    has_events: Callable[[], bool] = lambda: True


def generated_videos(sequence: SimulatedSequence) -> Iterator[tuple[str, TrackingVideo]]:
    """Videos of a few objects of the scene, each with the name of its frame condition.

    A target is clearly visible in the first frame, and its video ends when it is last seen.
    """
    intervals = round(sequence.duration_s * SECOND / FOOTAGE_INTERVAL_NS)
    footage = Footage(sequence.scene, Rng(f"sensor {sequence.seed}"), intervals)
    for name, condition in FRAME_CONDITIONS.items():
        frames = list(footage.frames(condition))
        inputs, (height, width) = [each[:2] for each in frames], frames[0][0].pixels.shape
        visible = np.array([view.visible for _, _, view in frames]).T
        # Coordinates start at 1, as the benchmarks' scorer reads a 0 as a missing label.
        boxes = np.array([view.boxes for _, _, view in frames]).clip(1, (width, height) * 2)
        boxes[..., 2:] -= boxes[..., :2]
        clear = (visible[:, 0] > 0.8) & (boxes[0, :, 2:].prod(1) >= _MIN_TARGET_AREA)
        targets = np.flatnonzero(clear).tolist()
        for target in Rng(sequence.seed).sample(targets, min(len(targets), _TARGETS_PER_SCENE)):
            present = visible[target] >= MIN_PRESENT
            end = np.flatnonzero(present)[-1] + 1
            title, read = f"{name}-{sequence.seed}-{target}", partial(iter, inputs[:end])
            yield name, TrackingVideo(title, boxes[:end, target], present[:end], read)


def read_dataset(folder: Path, released: bool = False) -> list[TrackingVideo]:
    """The videos in a split's folder, or the one that this folder is.

    Each frame gets the events since the previous frame. The authors' released model was trained
    differently, and ``released`` matches that: a frame then gets the events of its exposure in
    COESOT, and the events of its readout in the other datasets.
    """
    found = {path.parent: path for name in _LABELS for path in folder.glob(f"**/{name}")}
    if not found:
        raise RecordingError(f"{folder} holds no video with a {' or a '.join(_LABELS)}")
    videos = [_video(found[each], released) for each in sorted(found)]
    if len({video.name for video in videos}) < len(videos):
        raise RecordingError(f"two videos under {folder} have one name: give one split's folder")
    return videos


def usable_videos(videos: list[TrackingVideo], scored: Collection[str] = ()) -> list[TrackingVideo]:
    """Leave out the videos without events, of which VisEvent has many, and log their number.

    The videos named in ``scored`` have their results already, and need no events.
    """
    usable = [video for video in videos if video.name in scored or video.has_events()]
    if not usable:
        raise RecordingError(
            f"none of the {len(videos)} videos has an .aedat4 file with events and frames: "
            "unpack the dataset's event files into the videos' folders"
        )
    if lacking := sorted({video.name for video in videos} - {video.name for video in usable}):
        _log.warning(
            "left out %d of %d videos, whose events are missing or cut short, such as %s",
            len(lacking),
            len(videos),
            ", ".join(lacking[:3]),
        )
    return usable


def _video(labels: Path, released: bool) -> TrackingVideo:
    folder, boxes = labels.parent, read_numbers(labels, 4)
    if not len(boxes):
        raise RecordingError(f"{labels} is empty")
    present = np.ones(len(boxes), bool)
    # COESOT writes 1 where the target is present. VisEvent's toolkit writes 0 there.
    for path, mark in (
        (folder / "absent.txt", 1),
        (folder.parent / f"absent/{folder.name}.txt", 0),
    ):
        if path.exists():
            present = read_numbers(path, 1).ravel() == mark
            if len(present) < len(boxes):
                raise RecordingError(f"{path} has {len(present)} lines for {len(boxes)} boxes")
    frames = partial(_frames, folder, len(boxes), released)
    return TrackingVideo(
        folder.name, boxes, present[: len(boxes)], frames, partial(_has_events, folder, len(boxes))
    )


def _has_events(folder: Path, count: int) -> bool:
    """Whether it has a recording of events and frames that is not cut off before its labels end."""
    path = next(folder.glob("*.aedat4"), None)
    if path is None:
        return False
    try:
        recording = Aedat4(path)
    except RecordingError:
        return False
    needed = _first_frame(folder) + count if recording.damage else 1
    return any(recording.counters.events and recording.counters.frames >= needed for _ in recording)


def _frames(folder: Path, count: int, released: bool) -> Iterator[tuple[Frame, Events]]:
    coesot = folder / f"{folder.name}_aps"
    places = coesot, folder / "vis_imgs", folder / "img"
    images = [path for place in places for path in files_in_order(place, ".png", ".bmp", ".jpg")]
    files = list(folder.glob("*.aedat4"))
    if len(files) != 1 or len(images) < count:
        raise RecordingError(
            f"{folder} has {len(files)} .aedat4 files and {len(images)} images, "
            f"but needs one, and {count} in {coesot.name}, vis_imgs or img"
        )
    window = ("exposure" if coesot.is_dir() else "readout") if released else "interval"
    first, given = _first_frame(folder), 0
    spans = islice(Aedat4(files[0]).frame_events(window), first, first + count)
    for path, (t_ns, events) in zip(images, spans, strict=False):
        given += 1
        yield Frame(t_ns, read_image(path)), events
    if given < count:
        raise RecordingError(f"{files[0]} has frames for only {given} of the {count} labels")


def _first_frame(folder: Path) -> int:
    """FE108's videos start within their recordings, where its pair.txt says."""
    if not (folder / "groundtruth_rect.txt").exists():
        return 0
    for table in (each / "pair.txt" for each in folder.absolute().parents[:2]):
        for words in read_lines(table) if table.exists() else ():
            if words[0] == folder.name and words[-1].isdecimal():
                return int(words[-1])
    raise RecordingError(f"no pair.txt in the two folders above {folder} gives its first frame")
