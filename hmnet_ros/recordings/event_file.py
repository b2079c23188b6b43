"""The base class for files of plain events, which may not state their sensor's size."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hmnet_ros.errors import RecordingError
from hmnet_ros.events import Events, Frame
from hmnet_ros.events.data import MAX_SIDE, check_sensor
from hmnet_ros.recordings.recording import DRIVER_TOPICS, Recording

CHUNK = 1 << 16
"""How many events or words are read at a time."""
_FEW_EVENTS = 8
_MAX_OUTSIDE_SHARE, _MAX_NEARBY_SHARE = 0.1, 0.001
"""Limits on the events off the sensor, and on the distinct pixels just past its edge that fire.
Both are shares of the events read. Past either, the given size is taken to be wrong."""


class EventFile(Recording):
    """A new file format implements :meth:`_chunks`, and is added to ``formats.py``."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.topics = list(DRIVER_TOPICS[:1])
        self._states_size = False

    @abstractmethod
    def _chunks(self, from_us: int) -> Iterator[Events | Frame]:
        """The contents in the file's own order, from that time on or from before it."""

    def _set_sensor(self, sensor: tuple[int, int] | None) -> None:
        if sensor is None:
            raise RecordingError(
                f"{self.path} does not give its sensor's size: set sensor, as in --sensor 640x480"
            )
        check_sensor(*sensor)
        self.width, self.height = sensor

    def _stored_items(self) -> Iterator[Events | Frame]:
        return self._items_since(0)

    def since(self, t_ns: int) -> Iterator[Events | Frame]:
        return self._registered(self._items_since(t_ns))

    def _items_since(self, t_ns: int) -> Iterator[Events | Frame]:
        read = outside = nearby = 0
        with self._failures_named():
            for item in self._chunks(t_ns // 1000):
                if isinstance(item, Frame):
                    self.counters.frames += 1
                    yield item
                elif len(item):
                    events = self._valid(item)
                    read += len(item)
                    if len(events) < len(item) and not self._states_size:
                        off = item[(item.x >= self.width) | (item.y >= self.height)]
                        outside, nearby = outside + len(off), nearby + self._pixels_nearby(off)
                        self._check_size(item, read, outside, nearby)
                    if len(events):
                        yield events

    def _words(self, start: int, kind: str) -> Iterator[NDArray[Any]]:
        """The file's words of this type in chunks, from the byte ``start`` on."""
        word = np.dtype(kind)
        with self.path.open("rb") as file:
            file.seek(start)
            while data := file.read(CHUNK * word.itemsize):
                if len(data) >= word.itemsize:
                    yield np.frombuffer(data, word, len(data) // word.itemsize)
                if len(data) % word.itemsize:
                    self._note_damage(self.path, "is cut short in the middle of an event")

    def _pixels_nearby(self, outside: Events) -> int:
        reach = min(2 * max(self.width, self.height), MAX_SIDE)
        near = outside.inside(reach, reach)
        return len(np.unique(near.x.astype(int) * reach + near.y))

    def _check_size(self, events: Events, read: int, outside: int, nearby: int) -> None:
        """Damage scatters a few events anywhere. A size that is wrong cuts through the scene."""
        limits = (outside, _MAX_OUTSIDE_SHARE), (nearby, _MAX_NEARBY_SHARE)
        if any(count > max(_FEW_EVENTS, share * read) for count, share in limits):
            raise RecordingError(
                f"{self.path} has many events past a sensor of {self.width}x{self.height}, up to "
                f"x={events.x.max()}, y={events.y.max()}: set sensor to its width and height"
            )

    @contextmanager
    def _failures_named(self) -> Iterator[None]:
        """Unlike ``reraise``, this wraps our own errors too, as they do not name the file."""
        try:
            yield
        except RecordingError:
            raise
        except Exception as error:  # NumPy, zipfile and h5py each have many kinds
            raise RecordingError(
                f"{self.path} cannot be read as {self.format} events: {error}"
            ) from error


def unwrapped(times: NDArray[Any], before: int | None, bits: int) -> NDArray[np.int64]:
    """Undo the wrap-around of a counter of ``bits`` bits, going on from the time ``before``."""
    times, half = times.astype(np.int64), 1 << bits - 1
    before = int(times[0]) if before is None else before
    return before + np.cumsum((np.diff(times, prepend=before) + half & 2 * half - 1) - half)


def microseconds(seconds: NDArray[Any]) -> NDArray[np.int64]:
    return np.round(seconds.astype(float) * 1e6).astype(np.int64)
