"""Events and frames, the two kinds of data that an event camera sends."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hmnet_ros.errors import SettingError

MS = 1_000_000
SECOND = 1_000 * MS
STEP_NS = 5 * MS
"""The length of the window of events that the model takes in one step."""
MAX_SIDE = 2048
"""The largest width or height of a sensor, as the wire formats have 11-bit coordinates."""

_COLUMNS = {"t_ns": np.int64, "x": np.uint16, "y": np.uint16, "p": np.uint8}


@dataclass(frozen=True, eq=False)
class Events:
    """Events as four columns of equal length. Pixel (0, 0) is top left; ``p`` is 1 for brighter.

    Other integer types are converted. A polarity of -1 means darker, like 0.
    """

    t_ns: NDArray[np.int64]
    x: NDArray[np.uint16]
    y: NDArray[np.uint16]
    p: NDArray[np.uint8]

    def __post_init__(self) -> None:
        for name, dtype in _COLUMNS.items():
            column = getattr(self, name)
            if getattr(column, "dtype", None) != dtype:
                object.__setattr__(self, name, _convert(name, np.asarray(column)))
        if not (
            self.t_ns.ndim == 1 and self.t_ns.shape == self.x.shape == self.y.shape == self.p.shape
        ):
            shapes = [getattr(self, name).shape for name in _COLUMNS]
            raise SettingError(f"t_ns, x, y and p must be columns of one length, not {shapes}")

    @staticmethod
    def unchecked(t_ns: NDArray[Any], x: NDArray[Any], y: NDArray[Any], p: NDArray[Any]) -> Events:
        """From columns of the right types. For a small packet, checking takes most of the time."""
        events = object.__new__(Events)
        vars(events).update(t_ns=t_ns, x=x, y=y, p=p)
        return events

    def __len__(self) -> int:
        return len(self.t_ns)

    def __getitem__(self, index: slice | NDArray[Any]) -> Events:
        make = Events.unchecked if isinstance(index, slice) else Events
        return make(self.t_ns[index], self.x[index], self.y[index], self.p[index])

    @staticmethod
    def allocate(count: int = 0) -> Events:
        """Room for ``count`` events, not initialised."""
        return Events.unchecked(
            np.empty(count, np.int64),
            np.empty(count, np.uint16),
            np.empty(count, np.uint16),
            np.empty(count, np.uint8),
        )

    @staticmethod
    def random(
        rng: np.random.Generator, count: int, span_ns: tuple[int, int], sensor: tuple[int, ...]
    ) -> Events:
        """Events that are uniformly distributed over a time span and a sensor, in time order."""
        x, y = (rng.integers(side, size=count, dtype=np.uint16) for side in sensor)
        t_ns = np.sort(rng.integers(*span_ns, size=count))
        return Events(t_ns, x, y, rng.integers(2, size=count, dtype=np.uint8))

    @staticmethod
    def join(parts: Sequence[Events]) -> Events:
        """The parts, one after another."""
        if len(parts) <= 1:
            return parts[0] if parts else Events.allocate()
        columns = zip(*[(e.t_ns, e.x, e.y, e.p) for e in parts], strict=True)
        return Events.unchecked(*map(np.concatenate, columns))

    def copy(self) -> Events:
        return Events.unchecked(
            self.t_ns.copy(), self.x.copy(), self.y.copy(), np.minimum(self.p, 1)
        )

    def inside(self, width: int, height: int) -> Events:
        """Only the events that lie on a sensor of this size."""
        x, y = self.x, self.y  # argmax starts several times faster than max
        if not len(x) or (x.item(x.argmax()) < width and y.item(y.argmax()) < height):
            return self
        return self[(x < width) & (y < height)]


def _convert(name: str, column: NDArray[Any]) -> NDArray[Any]:
    if name == "p":
        return (column > 0).astype(np.uint8)
    if column.size and column.dtype.kind not in "iu":
        raise SettingError(f"{name} must hold integers, not {column.dtype}")
    if name != "t_ns" and column.size and not 0 <= column.min() <= column.max() <= MAX_SIDE:
        # Keep what lies off the sensor from wrapping onto it.
        column = np.where((column < 0) | (column > MAX_SIDE), MAX_SIDE, column.astype(np.int64))
    return column.astype(_COLUMNS[name])


@dataclass(frozen=True, eq=False)
class Frame:
    """One image on the events' clock: uint8, grey (H, W) or RGB (H, W, 3)."""

    t_ns: int
    pixels: NDArray[np.uint8]

    def __post_init__(self) -> None:
        shape = self.pixels.shape
        if (
            self.pixels.dtype != np.uint8
            or len(shape) < 2
            or shape[2:] not in ((), (3,))
            or 0 in shape
        ):
            raise SettingError(
                f"a frame must be uint8 (H, W) or (H, W, 3), not {self.pixels.dtype} {shape}"
            )


def check_sensor(width: int, height: int) -> None:
    """Raise :class:`SettingError` unless this is a size that a sensor can have."""
    if not (0 < width <= MAX_SIDE and 0 < height <= MAX_SIDE):
        raise SettingError(f"the sensor size {width}x{height} is not within 1 to {MAX_SIDE} a side")
