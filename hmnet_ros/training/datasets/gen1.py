"""Prophesee's GEN1: a ``NAME_td.dat`` and a ``NAME_bbox.npy`` for each recording."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from hmnet_ros.errors import RecordingError
from hmnet_ros.events import Events
from hmnet_ros.models.catalogue import DATASETS
from hmnet_ros.recordings import open_recording
from hmnet_ros.training.datasets.takes import Take
from hmnet_ros.training.labels import Labels

NAME = "gen1"


def read(folder: Path) -> list[Take]:
    return [_take(path) for path in sorted(folder.glob("[!.]*_bbox.npy"))]


def _take(path: Path) -> Take:
    name = path.name.removesuffix("_bbox.npy")
    recording = open_recording(path.with_name(f"{name}_td.dat"), sensor=DATASETS[NAME].sensor)
    try:
        rows = np.load(path)
        t_us = rows["ts" if "ts" in rows.dtype.names else "t"].astype(np.int64)
        x, y, w, h, class_ids = (rows[field] for field in ("x", "y", "w", "h", "class_id"))
    except (ValueError, TypeError, EOFError) as error:
        raise RecordingError(f"{path} must have t, x, y, w, h and class_id: {error}") from error
    boxes, times_us = np.column_stack([x, y, x + w, y + h]).astype(float), np.unique(t_us)

    def items(_: bool) -> Iterator[Events]:
        events = Events.join([item for item in recording if isinstance(item, Events)])
        yield events[np.argsort(events.t_ns, kind="stable")]  # the files are not always in order

    def label(number: int) -> Labels:
        now = t_us == times_us[number]
        return Labels(boxes[now], class_ids[now].astype(np.int64), np.zeros(now.sum(), bool))

    return Take(name, 0, items, times_us * 1000, label)
