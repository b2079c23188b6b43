"""Events saved by NumPy: four columns in a ``.npy``, or four arrays in a ``.npz``."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any
from zipfile import ZipFile

import numpy as np
from numpy.typing import NDArray

from hmnet_ros.events import Events
from hmnet_ros.recordings.bare import CHUNK, BareRecording, events_from

_NAMES = "txyp"
_MOST_DISORDER = 0.2
"""If the first column falls in more of its rows than this, it is not time."""


class Arrays(BareRecording):
    format = "NumPy"
    encoding = "t in microseconds, x, y, p"

    def __init__(self, path: Path, sensor: tuple[int, int] | None) -> None:
        super().__init__(path)
        with self._failures_named():
            next(self._chunks(0), None)
        self._set_sensor(sensor)

    def _chunks(self, from_us: int) -> Iterator[Events]:
        zipped = self.path.suffix.lower() == ".npz"
        for t_us, *rest in self._from_npz() if zipped else self._from_npy():
            if np.count_nonzero(t_us[1:] < t_us[:-1]) > _MOST_DISORDER * len(t_us):
                raise ValueError("its times do not rise: the order must be t, x, y, p")
            yield events_from(t_us, *rest)

    def _from_npy(self) -> Iterator[list[NDArray[Any]]]:
        array = np.lib.format.open_memmap(self.path, "r")
        named = array.ndim == 1 and set(_NAMES) <= set(array.dtype.names or ())
        if not named and (array.shape[1:] != (4,) or array.dtype.kind not in "iuf"):
            raise ValueError(
                f"it must have the columns t, x, y, p, not {array.dtype} {array.shape}"
            )
        for start in range(0, len(array), CHUNK):
            rows = np.array(array[start : start + CHUNK])
            yield [rows[name] for name in _NAMES] if named else list(rows.T)

    def _from_npz(self) -> Iterator[tuple[NDArray[Any], ...]]:
        with ZipFile(self.path) as archive:
            columns = [_streamed(archive.open(f"{name}.npy")) for name in _NAMES]
            yield from zip(*columns, strict=True)


def _streamed(file: IO[bytes]) -> Iterator[NDArray[Any]]:
    """``numpy.load`` would unpack a whole array at once."""
    with file:
        np.lib.format.read_magic(file)
        shape, _, dtype = np.lib.format.read_array_header_1_0(file)
        if len(shape) != 1 or dtype.kind not in "biuf":
            raise ValueError(f"t, x, y and p must be columns of numbers, not {dtype} {shape}")
        while data := file.read(CHUNK * dtype.itemsize):
            yield np.frombuffer(data, dtype)
