"""Prophesee's GEN1: a ``NAME_td.dat`` and a ``NAME_bbox.npy`` for each recording."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from hmnet_ros.datasets.labels import Labels
from hmnet_ros.datasets.sequences import LabelledSequence
from hmnet_ros.errors import RecordingError, reraise
from hmnet_ros.events import Events, Frame
from hmnet_ros.models.catalogue import DATASETS
from hmnet_ros.recordings import open_recording

NAME = "gen1"
_MIN_INTERVAL_US = 250_000


def read(folder: Path) -> list[LabelledSequence]:
    return [_sequence(path) for path in sorted(folder.glob("[!.]*_bbox.npy"))]


def _label_times_us(t_us: NDArray[np.int64]) -> NDArray[np.int64]:
    """The labelled times. The file omits those without objects, so they are filled in."""
    times = np.unique(t_us)
    interval = max(np.diff(times).min(initial=10**6), _MIN_INTERVAL_US)
    gaps = [np.linspace(a, b, round((b - a) / interval) + 1)[1:-1] for a, b in pairwise(times)]
    return np.sort(np.concatenate([times, *gaps]).astype(np.int64))


def _sequence(path: Path) -> LabelledSequence:
    name = path.name.removesuffix("_bbox.npy")
    recording = open_recording(path.with_name(f"{name}_td.dat"), sensor=DATASETS[NAME].sensor)
    failure = f"{path} must have the fields t, x, y, w, h and class_id"
    with reraise(RecordingError, failure, ValueError, TypeError, EOFError):
        rows = np.load(path)
        t_us = rows["ts" if "ts" in rows.dtype.names else "t"].astype(np.int64)
        x, y, w, h, class_ids = (rows[field] for field in ("x", "y", "w", "h", "class_id"))
    boxes, times_us = np.column_stack([x, y, x + w, y + h]).astype(float), _label_times_us(t_us)

    def items(_: bool, from_ns: int) -> Iterable[Events | Frame]:
        if from_ns:  # a training clip, which may start before the file and is sorted later
            return recording.since(from_ns)
        events = Events.join([item for item in recording if isinstance(item, Events)])
        return [events[np.argsort(events.t_ns, kind="stable")]]  # the files are not always in order

    def label(number: int) -> Labels:
        now = t_us == times_us[number]
        return Labels(boxes[now], class_ids[now].astype(np.int64), np.zeros(now.sum(), bool))

    return LabelledSequence(
        name, DATASETS[NAME].sensor, 0, items, times_us * 1000, label, plain_arrays=False
    )
