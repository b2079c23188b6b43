"""Events saved by NumPy: four columns in a ``.npy``, or four arrays in a ``.npz``."""

from __future__ import annotations

import math
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any
from zipfile import ZipFile

import numpy as np
from numpy.typing import NDArray

from hmnet_ros.events import Events
from hmnet_ros.recordings.event_file import CHUNK, ColumnFile

_NAMES = "txyp"
_MAX_DISORDER = 0.2
"""If the first column falls in more of its rows than this, it is not time."""


class Arrays(ColumnFile):
    format = "NumPy"

    def __init__(self, path: Path, sensor: tuple[int, int] | None, time_unit: str | None) -> None:
        super().__init__(path, time_unit)
        self.encoding = f"t in {self.time_unit}, x, y, p"
        with self._failures_named():
            next(self._chunks(0), None)
        self._set_sensor(sensor)
        self._check_unit()

    def _chunks(self, from_us: int) -> Iterator[Events]:
        zipped = self.path.suffix.lower() == ".npz"
        for t, *rest in self._from_npz() if zipped else self._from_npy():
            if np.count_nonzero(t[1:] < t[:-1]) > max(1, _MAX_DISORDER * len(t)):
                raise ValueError("its times do not rise: the order must be t, x, y, p")
            yield self._events(t, *rest)

    def _from_npy(self) -> Iterator[list[NDArray[Any]]]:
        array = self._map_rows()
        named = array.ndim == 1 and set(_NAMES) <= set(array.dtype.names or ())
        if not named and (array.shape[1:] != (4,) or array.dtype.kind not in "iuf"):
            raise ValueError(
                f"it must have the columns t, x, y, p, not {array.dtype} {array.shape}"
            )
        for start in range(0, len(array), CHUNK):
            rows = np.array(array[start : start + CHUNK])
            yield [rows[name] for name in _NAMES] if named else list(rows.T)

    def _map_rows(self) -> NDArray[Any]:
        """Memory-map the array or, if the file is cut short, its complete rows."""
        with self.path.open("rb") as file:
            shape, by_column, dtype = _header(file)
            start = file.tell()
        row_size = max(1, math.prod(shape[1:]) * dtype.itemsize)
        whole = (self.path.stat().st_size - start) // row_size
        if by_column or not shape or dtype.hasobject or not 0 < whole < shape[0]:
            return np.lib.format.open_memmap(self.path, "r")
        self._note_damage(self.path, f"is cut short after {whole} of {shape[0]} events")
        return np.memmap(self.path, dtype, "r", start, (whole, *shape[1:]))

    def _from_npz(self) -> Iterator[tuple[NDArray[Any], ...]]:
        with ZipFile(self.path) as archive:
            columns = [_streamed(archive.open(f"{name}.npy")) for name in _NAMES]
            yield from zip(*columns, strict=True)


def _header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    if np.lib.format.read_magic(file) == (1, 0):
        return np.lib.format.read_array_header_1_0(file)
    return np.lib.format.read_array_header_2_0(file)


def _streamed(file: IO[bytes]) -> Iterator[NDArray[Any]]:
    """Read a column in chunks. ``numpy.load`` would unpack the whole array at once."""
    with file:
        shape, _, dtype = _header(file)
        if len(shape) != 1 or dtype.kind not in "biuf":
            raise ValueError(f"t, x, y and p must be columns of numbers, not {dtype} {shape}")
        while data := file.read(CHUNK * dtype.itemsize):
            yield np.frombuffer(data, dtype)
