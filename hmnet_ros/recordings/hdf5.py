"""The HDF5 files of DSEC and MVSEC."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py
import hdf5plugin  # noqa: F401 (registers the compression that DSEC uses)
import numpy as np

from hmnet_ros.common.formats import UNITS_NS
from hmnet_ros.errors import RecordingError
from hmnet_ros.events import Events, Frame
from hmnet_ros.events.synchronizer import with_frames
from hmnet_ros.recordings.event_file import CHUNK, ColumnFile
from hmnet_ros.recordings.recording import DRIVER_TOPICS

_DSEC, _MVSEC = (640, 480), (346, 260)
_CHUNKS_FOR_SIZE = 64
_BORDER = 4


class Hdf5(ColumnFile):
    """``camera`` is one of an MVSEC file's, such as ``davis/left``."""

    format = "HDF5"

    def __init__(
        self,
        path: Path,
        camera: str | None,
        frames: bool,
        sensor: tuple[int, int] | None,
        time_unit: str | None,
    ) -> None:
        super().__init__(path, time_unit)
        self.encoding = "DSEC"
        with self._failures_named(), h5py.File(path) as file:
            usual = _DSEC if "t_offset" in file else None
            if "events/t" not in file:
                self.encoding, self._usual_unit, usual = "MVSEC", "s", _MVSEC
                self._camera = self._choose(file, camera)
                images = file[self._camera].get("image_raw")
                sensor = sensor or (None if images is None else images.shape[2:0:-1])
                self.topics = list(DRIVER_TOPICS[: 2 if frames and images is not None else 1])
            if sensor is None and usual and self._fills(usual):
                sensor = usual
        self._set_sensor(sensor)
        self._check_unit()

    def _fills(self, sensor: tuple[int, int]) -> bool:
        """Other cameras' datasets borrow these layouts, so the events must confirm the size."""
        reach = np.zeros(2, int)
        for events in self._first_chunks(_CHUNKS_FOR_SIZE):
            inside = events.inside(*sensor)
            if len(inside) < 0.999 * len(events):
                return False
            reach = np.maximum(reach, (inside.x.max(initial=0), inside.y.max(initial=0)))
            if (reach + _BORDER >= sensor).all():
                return True
        return False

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
                yield from self._dsec(file, from_us)
            else:
                yield from self._mvsec(file[self._camera], from_us)

    def _mvsec(self, camera: Any, from_us: int) -> Iterator[Events | Frame]:
        stamps = camera["image_raw_ts"][:] if len(self.topics) > 1 else np.empty(0)
        if len(stamps) and len(stamps) != len(camera["image_raw"]):
            raise ValueError(f"it has {len(camera['image_raw'])} frames but {len(stamps)} stamps")
        table, start = camera["events"], from_us * 1000 / UNITS_NS[self.time_unit]
        first = bisect_left(table, start, key=lambda row: row[2]) if from_us else 0
        rows = (table[row : row + CHUNK].T for row in range(first, len(table), CHUNK))
        chunks = (self._events(t, x, y, p) for x, y, t, p in rows)
        return with_frames(
            chunks, self._nanoseconds(stamps), lambda i: camera["image_raw"][i], from_us * 1000
        )

    def _dsec(self, file: Any, from_us: int) -> Iterator[Events]:
        offset = np.ravel(file["t_offset"][()])[:1] if "t_offset" in file else np.zeros(1, int)
        offset_ns = int(np.sign(offset[0])) * int(self._nanoseconds(abs(offset))[0])
        columns = [file[f"events/{name}"] for name in "txyp"]
        lengths = list(map(len, columns))
        if min(lengths) < max(lengths):
            self._note_damage(self.path, f"has t, x, y and p of different lengths, {lengths}")
        count, start = min(lengths), (from_us * 1000 - offset_ns) // UNITS_NS[self.time_unit]
        first = bisect_left(columns[0], start, hi=count, key=int) if from_us else 0
        for row in range(first, count, CHUNK):
            events = self._events(*(column[row : min(row + CHUNK, count)] for column in columns))
            np.add(events.t_ns, offset_ns, out=events.t_ns, where=events.t_ns >= 0)
            yield events
