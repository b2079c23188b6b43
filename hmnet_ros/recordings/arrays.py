"""Events saved by NumPy: one array of rows or records, or four arrays in a ``.npz``."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import IO, Any
from zipfile import ZipFile

import numpy as np
from numpy.typing import NDArray

from hmnet_ros.events import Events
from hmnet_ros.recordings.columns import NAMES, ColumnFile, Rows, find_columns


class _Array:
    """An array in a file. ``numpy.load`` would unpack all of it, and a memory map would keep it."""

    def __init__(self, open_file: Callable[[], IO[bytes]]) -> None:
        self._open = open_file
        file, header = open_file(), np.lib.format
        is_old = header.read_magic(file) == (1, 0)
        read = header.read_array_header_1_0 if is_old else header.read_array_header_2_0
        self.shape, self.by_column, self.dtype = read(file)
        self.start = file.tell()
        if self.dtype.hasobject:
            raise ValueError("it holds Python objects, which are unsafe to load: save numbers")

    @property
    def is_rows(self) -> bool:
        return self.shape[1:] == (4,) and self.dtype.kind in "iuf"

    @property
    def is_records(self) -> bool:
        return len(self.shape) == 1 and self.dtype.names is not None

    def reader(self, width: int = 1, skipped: int = 0) -> Callable[[slice], NDArray[Any]]:
        """Reads rows of ``width`` elements, which start after the first ``skipped`` elements."""
        file, size = self._open(), self.dtype.itemsize

        def read(rows: slice) -> NDArray[Any]:
            file.seek(self.start + (skipped + rows.start * width) * size)
            count = (rows.stop - rows.start) * width
            return np.frombuffer(file.read(count * size), self.dtype, count)

        return read


class Arrays(ColumnFile):
    format = "NumPy"

    def __init__(self, path: Path, sensor: tuple[int, int] | None, time_unit: str | None) -> None:
        super().__init__(path, time_unit)
        self._seeks = path.suffix.lower() == ".npy"
        with self._failures_named():
            next(self._chunks(0), None)
        self.encoding = f"t in {self.time_unit}, x, y, p"
        self._set_sensor(sensor)
        self._check_unit()

    def _chunks(self, from_us: int) -> Iterator[Events]:
        with ExitStack() as files:
            if self._seeks:
                yield from self._read(self._from_npy(files), from_us * 1000)
            else:
                yield from self._read(self._from_npz(files), 0)

    def _from_npy(self, files: ExitStack) -> Rows:
        array = _Array(lambda: files.enter_context(self.path.open("rb")))
        rows = self._rows(array)
        row_size = math.prod(array.shape[1:]) * array.dtype.itemsize
        whole = (self.path.stat().st_size - array.start) // row_size
        if whole < rows.length:
            fault = f"is cut short after {whole} of {rows.length} events"
            if array.by_column or not whole:
                raise ValueError("it is cut short")
            self._note_damage(self.path, fault)
        return rows._replace(length=min(whole, rows.length))

    def _from_npz(self, files: ExitStack) -> Rows:
        archive = files.enter_context(ZipFile(self.path))
        names = [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]

        def member(name: str) -> IO[bytes]:
            return files.enter_context(archive.open(f"{name}.npy"))

        if find_columns(names) is None:
            arrays = (
                _Array(partial(member, name))
                for name in names
                if "event" in name.lower() or len(names) == 1
            )
            if len(tables := [array for array in arrays if array.is_rows or array.is_records]) == 1:
                return self._rows(tables[0])
        columns = [_Array(partial(member, name)) for name in self._named(names)]
        length = math.prod(columns[0].shape)
        if any(
            c.shape not in ((length,), (length, 1)) or c.dtype.kind not in "biuf" for c in columns
        ):
            found = ", ".join(f"{column.dtype} {column.shape}" for column in columns)
            raise ValueError(f"t, x, y and p must be columns of numbers of one length, not {found}")
        readers = [column.reader() for column in columns]
        return Rows(length, lambda rows: [read(rows) for read in readers])

    def _rows(self, array: _Array) -> Rows:
        if array.is_records:
            read, names = array.reader(), self._named(array.dtype.names or ())
            return Rows(array.shape[0], lambda rows: list(map(read(rows).__getitem__, names)))
        if not array.is_rows:
            raise ValueError(f"it must have the columns {NAMES}, not {array.dtype} {array.shape}")
        if array.by_column:
            readers = [array.reader(skipped=i * array.shape[0]) for i in range(4)]
            return Rows(array.shape[0], lambda rows: [read(rows) for read in readers])
        read = array.reader(width=4)
        return Rows(array.shape[0], lambda rows: list(read(rows).reshape(-1, 4).T))
