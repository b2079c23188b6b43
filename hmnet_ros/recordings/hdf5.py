"""HDF5 files: those of DSEC, MVSEC, v2e and Metavision, and others with named columns."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py
import hdf5plugin  # noqa: F401 (registers the compression that DSEC uses)
import numpy as np

from hmnet_ros.events import Events, Frame
from hmnet_ros.events.ecf import ECF_FILTER, decode_ecf
from hmnet_ros.events.synchronizer import with_frames
from hmnet_ros.recordings.columns import NAMES, ColumnFile, Columns, Rows, find_columns
from hmnet_ros.recordings.recording import DRIVER_TOPICS
from hmnet_ros.recordings.topics import choose_name

_USUAL_SENSORS = {"DSEC": (640, 480), "MVSEC": (346, 260)}
_FRAMES = ("image_raw", "frame")
"""What MVSEC and v2e call the frames beside the events. Their times have ``_ts`` appended."""
_CHUNKS_FOR_SIZE = 64
_BORDER = 4
_MAX_DEPTH, _MAX_MEMBERS = 3, 64
"""How far events are searched for. A larger group is one of pictures."""


class Hdf5(ColumnFile):
    """``camera`` chooses among several by the path to its events, such as ``davis/left``."""

    format = "HDF5"
    _seeks = True

    def __init__(
        self,
        path: Path,
        camera: str | None,
        frames: bool,
        sensor: tuple[int, int] | None,
        time_unit: str | None,
    ) -> None:
        super().__init__(path, time_unit)
        with self._failures_named(), h5py.File(path) as file:
            self._events_name = self._choose(file, camera)
            events = file[self._events_name]
            self.encoding = _layout(events)
            if self.encoding == "MVSEC":
                self._usual_unit = "s"
            elif self.encoding == "Metavision":
                self._given_unit = time_unit or "us"
            self._frames_name = next((n for n in _FRAMES if f"{n}_ts" in events.parent), "")
            if self._frames_name:
                sensor = sensor or events.parent[self._frames_name].shape[2:0:-1]
                self.topics = list(DRIVER_TOPICS[: 2 if frames else 1])
            if stated := re.search(r"(\d+)x(\d+)", str(file.attrs.get("geometry"))):
                sensor, self._states_size = (int(stated[1]), int(stated[2])), True
            self._rows(events)  # a unit in the times' name is known from here on
            usual = _USUAL_SENSORS.get(self.encoding)
            if sensor is None and usual and self._fills(usual):
                sensor = usual
        self._set_sensor(sensor)
        self._check_unit()

    def _choose(self, file: Any, camera: str | None) -> str:
        found = {name.removesuffix("/events").strip("/"): name for name in _event_names(file)}
        if not found:
            raise ValueError(f"it has no dataset called events, and no group with {NAMES}")
        if len(found) == 1 and "davis" not in file:
            return found.popitem()[1]
        return found[choose_name(self.path, found, camera and camera.strip("/"), "events_topic")]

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

    def _chunks(self, from_us: int) -> Iterator[Events | Frame]:
        with h5py.File(self.path) as file:
            events = file[self._events_name]
            chunks = self._offset_chunks(self._rows(events), file.get("t_offset"), from_us * 1000)
            if not self.has_frames:
                yield from chunks
                return
            images, stamps = (events.parent[self._frames_name + end] for end in ("", "_ts"))
            if len(stamps) != len(images):
                raise ValueError(f"it has {len(images)} frames but {len(stamps)} stamps")
            stamps_ns = self._nanoseconds(stamps[:])
            yield from with_frames(chunks, stamps_ns, images.__getitem__, from_us * 1000)

    def _offset_chunks(self, rows: Rows, stored: Any, from_ns: int) -> Iterator[Events]:
        offset = np.zeros(1, int) if stored is None else np.ravel(stored[()])[:1]
        offset_ns = int(np.sign(offset[0])) * int(self._nanoseconds(abs(offset))[0])
        for events in self._read(rows, from_ns and from_ns - offset_ns):
            if offset_ns:
                np.add(events.t_ns, offset_ns, out=events.t_ns, where=events.t_ns >= 0)
            yield events

    def _rows(self, events: Any) -> Rows:
        if isinstance(events, h5py.Group):
            columns = [events[name] for name in self._named(list(events))]
            lengths = list(map(len, columns))
            if min(lengths) < max(lengths):
                self._note_damage(self.path, f"has t, x, y and p of different lengths, {lengths}")
            return Rows(min(lengths), lambda rows: [column[rows].ravel() for column in columns])
        if events.id.get_create_plist().get_filter_by_id(ECF_FILTER):
            return Rows(len(events), lambda rows: _read_ecf(events, rows))
        if events.dtype.names:
            names = self._named(events.dtype.names)
            return Rows(len(events), lambda rows: list(map(events[rows].__getitem__, names)))
        order = (2, 0, 1, 3) if self.encoding == "MVSEC" else range(4)
        return Rows(len(events), lambda rows: list(map(events[rows].T.__getitem__, order)))


def _event_names(node: Any, depth: int = 0) -> Iterator[str]:
    """The paths of the datasets and groups that hold events."""
    if isinstance(node, h5py.Dataset):
        is_rows = node.name.endswith("/events") and node.shape[1:] == (4,)
        if is_rows or find_columns(node.dtype.names or ()):
            yield node.name
    elif isinstance(node, h5py.Group) and len(node) <= _MAX_MEMBERS:
        if find_columns(node):
            yield node.name
        elif depth < _MAX_DEPTH:
            for member in node.values():
                yield from _event_names(member, depth + 1)


def _layout(events: Any) -> str:
    if isinstance(events, h5py.Group):
        return "DSEC" if "t_offset" in events.file else "columns"
    if events.name.startswith("/davis/"):
        return "MVSEC"
    return "Metavision" if events.name == "/CD/events" else "rows"


def _read_ecf(events: Any, rows: slice) -> Columns:
    size = events.chunks[0]
    starts = range(rows.start - rows.start % size, rows.stop, size)
    chunks = [decode_ecf(events.id.read_direct_chunk((start,))[1]) for start in starts]
    wanted = slice(rows.start - starts[0], rows.stop - starts[0])
    return [np.concatenate(column)[wanted] for column in zip(*chunks, strict=True)]
