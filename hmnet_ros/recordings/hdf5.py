"""The HDF5 files of DSEC and MVSEC."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py
import hdf5plugin  # noqa: F401 (registers the compression that DSEC uses)
import numpy as np

from hmnet_ros.errors import RecordingError
from hmnet_ros.events import Events, Frame
from hmnet_ros.recordings.bare import CHUNK, BareRecording, events_from, microseconds, with_frames
from hmnet_ros.recordings.recording import DRIVER_TOPICS

_DSEC, _MVSEC = (640, 480), (346, 260)


class Hdf5(BareRecording):
    """``camera`` is one of an MVSEC file's, such as ``davis/left``."""

    format = "HDF5"

    def __init__(
        self, path: Path, camera: str | None, frames: bool, sensor: tuple[int, int] | None
    ) -> None:
        super().__init__(path)
        with self._failures_named(), h5py.File(path) as file:
            if "events/t" in file:
                # Other datasets borrow this layout, but not its offset.
                self.encoding, sensor = "DSEC", sensor or (_DSEC if "t_offset" in file else None)
            else:
                self.encoding, self._camera = "MVSEC", self._choose(file, camera)
                images = file[self._camera].get("image_raw")
                sensor = sensor or (_MVSEC if images is None else images.shape[2:0:-1])
                self.topics = list(DRIVER_TOPICS[: 2 if frames and images is not None else 1])
        self._set_sensor(sensor)

    def _choose(self, file: Any, camera: str | None) -> str:
        names = [f"davis/{side}" for side in ("left", "right") if f"davis/{side}/events" in file]
        if not names:
            raise ValueError("it has neither events/t nor davis/left/events")
        name = names[0] if camera is None and len(names) == 1 else (camera or "").strip("/")
        if name not in names:
            cause = f"has no camera {camera}" if camera else "has several cameras"
            raise RecordingError(
                f"{self.path} {cause}: set events_topic to one of: {', '.join(names)}"
            )
        return name

    def _chunks(self, from_us: int) -> Iterator[Events | Frame]:
        with h5py.File(self.path) as file:
            if self.encoding == "DSEC":
                yield from _dsec(file, from_us)
            else:
                yield from self._mvsec(file[self._camera], from_us)

    def _mvsec(self, camera: Any, from_us: int) -> Iterator[Events | Frame]:
        stamps_s = camera["image_raw_ts"][:] if len(self.topics) > 1 else np.empty(0)
        if len(stamps_s) and len(stamps_s) != len(camera["image_raw"]):
            raise ValueError(f"it has {len(camera['image_raw'])} frames but {len(stamps_s)} stamps")
        table = camera["events"]
        first = bisect_left(table, from_us / 1e6, key=lambda row: row[2]) if from_us else 0
        rows = (table[start : start + CHUNK].T for start in range(first, len(table), CHUNK))
        chunks = (events_from(microseconds(t_s), x, y, p) for x, y, t_s, p in rows)
        return with_frames(
            chunks, microseconds(stamps_s) * 1000, lambda i: camera["image_raw"][i], from_us * 1000
        )


def _dsec(file: Any, from_us: int) -> Iterator[Events]:
    offset_us = int(np.ravel(file["t_offset"][()])[0]) if "t_offset" in file else 0
    columns = [file[f"events/{name}"] for name in "txyp"]
    if len(set(map(len, columns))) > 1:
        raise ValueError(f"t, x, y and p differ in length: {list(map(len, columns))}")
    first = bisect_left(columns[0], from_us - offset_us, key=int)
    for start in range(first, len(columns[0]), CHUNK):
        t_us, *rest = (column[start : start + CHUNK] for column in columns)
        yield events_from(t_us + np.full(1, offset_us), *rest)
