"""What the files of bare events share: they may not say how large their sensor is."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hmnet_ros.errors import RecordingError
from hmnet_ros.events import Events, Frame
from hmnet_ros.events.data import check_sensor
from hmnet_ros.recordings.recording import DRIVER_TOPICS, Recording

CHUNK = 1 << 16
"""Events or words that are read at a time."""
_LATEST_US = 2**31 * 10**6
"""The end of ROS time."""


class BareRecording(Recording):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.topics = list(DRIVER_TOPICS[:1])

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
        return self.since(0)

    def since(self, t_ns: int) -> Iterator[Events | Frame]:
        with self._failures_named():
            for item in self._chunks(t_ns // 1000):
                if isinstance(item, Frame):
                    self.counters.frames += 1
                    yield item
                elif len(item):
                    if item.inside(self.width, self.height) is not item:
                        raise RecordingError(
                            f"{self.path} has events up to x={item.x.max()}, y={item.y.max()}, "
                            f"past a sensor of {self.width}x{self.height}: "
                            "the size is wrong, or the file is damaged"
                        )
                    self.counters.events += len(item)
                    yield item

    @contextmanager
    def _failures_named(self) -> Iterator[None]:
        try:
            yield
        except RecordingError:
            raise
        except Exception as error:  # NumPy, zipfile and h5py each have many kinds
            raise RecordingError(
                f"{self.path} cannot be read as {self.format} events: {error}"
            ) from error


def events_from(t_us: NDArray[Any], x: NDArray[Any], y: NDArray[Any], p: NDArray[Any]) -> Events:
    """From columns of any numeric type. Raises ``ValueError`` if they cannot be what they claim."""
    if not ((t_us >= 0) & (t_us < _LATEST_US)).all():
        raise ValueError(f"its times reach from {t_us.min()} to {t_us.max()}, in microseconds")
    if any((column != np.floor(column)).any() for column in (t_us, x, y)):
        raise ValueError("its times must be whole microseconds, and x and y whole pixels")
    if not np.isin(p, (-1, 0, 1)).all():
        raise ValueError("its polarities must be -1, 0 or 1")
    whole: list[Any] = [column.astype(np.int64) for column in (t_us, x, y, p)]
    return Events(whole[0] * 1000, *whole[1:])


def microseconds(seconds: NDArray[Any]) -> NDArray[np.int64]:
    return np.round(seconds.astype(float) * 1e6).astype(np.int64)


def with_frames(
    chunks: Iterable[Events],
    stamps_ns: NDArray[np.int64],
    read: Callable[[int], NDArray[Any]],
    from_ns: int,
) -> Iterator[Events | Frame]:
    """Events and the frames that are stored apart from them, in time order."""
    given = int(np.searchsorted(stamps_ns, from_ns))
    frames = (Frame(int(stamps_ns[i]), read(i)) for i in range(given, len(stamps_ns)))
    for events in filter(len, chunks):
        start = 0
        while given < len(stamps_ns) and stamps_ns[given] <= events.t_ns[-1]:
            cut = int(np.searchsorted(events.t_ns[:-1], stamps_ns[given]))
            if cut > start:
                yield events[start:cut]
            yield next(frames)
            start, given = max(start, cut), given + 1
        yield events[start:]
    yield from frames
