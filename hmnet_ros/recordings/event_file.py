"""Base classes for files of plain events, which may not state their sensor's size or time unit."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hmnet_ros.errors import RecordingError
from hmnet_ros.events import Events, Frame
from hmnet_ros.events.data import MAX_SIDE, check_sensor
from hmnet_ros.recordings.recording import DRIVER_TOPICS, Recording
from hmnet_ros.recordings.time_units import check_pace, nanoseconds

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


class ColumnFile(EventFile):
    """Events as columns of plain numbers. A time unit that nobody gave must be plausible."""

    def __init__(self, path: Path, time_unit: str | None) -> None:
        super().__init__(path)
        self._given_unit, self._usual_unit = time_unit, "us"

    @property
    def time_unit(self) -> str:
        return self._given_unit or self._usual_unit

    def _first_chunks(self, count: int | None = None) -> Iterator[Events]:
        return islice((item for item in self._chunks(0) if isinstance(item, Events)), count)

    def _check_unit(self) -> None:
        if not self._given_unit:
            with self._failures_named():
                check_pace(self._first_chunks(), self.time_unit, (self.width, self.height))

    def _nanoseconds(self, times: NDArray[Any]) -> NDArray[np.int64]:
        return nanoseconds(times, self.time_unit, assumed=not self._given_unit)

    def _events(self, t: NDArray[Any], x: NDArray[Any], y: NDArray[Any], p: NDArray[Any]) -> Events:
        """Convert columns of any numeric type. Raises ``ValueError`` if they cannot be events."""
        if any(c.dtype.kind == "f" and (c != np.floor(c)).any() for c in (x, y)):
            raise ValueError("its x and y must be whole pixels")
        if not ((p == 1) | (p == 0) | (p.astype(np.int64) == -1)).all():
            raise ValueError("its polarities must be -1, 0 or 1")
        whole: list[Any] = [column.astype(np.int64) for column in (x, y, p)]
        return Events(self._nanoseconds(t), *whole)


def microseconds(seconds: NDArray[Any]) -> NDArray[np.int64]:
    return np.round(seconds.astype(float) * 1e6).astype(np.int64)
