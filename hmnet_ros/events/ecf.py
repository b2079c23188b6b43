"""Decodes ECF, the compression of the events in Metavision's HDF5 files.

Prophesee publishes it only as an HDF5 plugin in C++, which no Python package ships. A chunk has a
header, then the times, and then the pixels and polarities in one of three packings.
"""

from __future__ import annotations

import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hmnet_ros.common.jit import kernel

Array = NDArray[Any]

ECF_FILTER = 0x8ECF
"""The number by which HDF5 knows it."""
_HEADER = struct.Struct("<Iq")
_PIXELS_PACKED, _COLUMNS_PACKED = 2, 1
_MAX_EVENTS = 0xFFFF
_CUT = "a chunk of its compressed events is damaged"


def decode_ecf(chunk: bytes) -> list[Array]:
    """The columns t, x, y and p, with t in microseconds. Raises ``ValueError`` if it is damaged."""
    header, first_us = _HEADER.unpack_from(chunk)
    count, data = header >> 2, np.frombuffer(chunk, np.uint8)
    if count > _MAX_EVENTS:
        raise ValueError(_CUT)
    t, at = _times(data, _HEADER.size, count, first_us)
    if header & _PIXELS_PACKED:
        packed = _unpacked(data, at, count, np.dtype("<u4"))
        return [t, packed >> 1 & 0x7FF, packed >> 12 & 0x7FF, packed & 1]
    y, at = _runs(data, at, count, 2, 5)
    if header & _COLUMNS_PACKED:
        packed = _unpacked(data, at, count, np.dtype("<u2"))
        return [t, packed >> 1, y, packed & 1]
    x, at = _masked(data, at, count)
    return [t, x, y, _runs(data, at, count, 1, 7)[0]]


def _unpacked(data: Array, at: int, count: int, word: np.dtype[Any]) -> Array:
    """Every three words hold four values. One that straddles two words has its low bits first."""
    a, b, c = np.frombuffer(data, word, 3 * -(-count // 4), at).reshape(-1, 3).T
    one, two, three = (2 * word.itemsize * quarters for quarters in (1, 2, 3))
    second = a & (1 << one) - 1 | b >> two << one
    third = b & (1 << two) - 1 | c >> three << two
    return np.column_stack([a >> one, second, third, c & (1 << three) - 1]).ravel()[:count]


@kernel
def _word(data: Array, at: int, size: int) -> tuple[int, int]:
    """A word of one or two bytes, and the place after it."""
    if at + size > len(data):
        raise ValueError(_CUT)
    return np.int64(data[at]) | (np.int64(data[at + 1]) << 8 if size == 2 else 0), at + size  # type: ignore[return-value]


@kernel
def _times(data: Array, at: int, count: int, now_us: int) -> tuple[Array, int]:
    """Each byte is a step in time and a number of events, or else four bits of a long step."""
    times, done, shift = np.empty(count, np.int64), 0, 0
    while done < count:
        byte, at = _word(data, at, 1)
        step, run = byte >> 4, byte & 15
        if step == 15:
            now_us, shift = now_us + (run << shift), shift + 4
            continue
        if run == 15:
            run, at = _word(data, at, 2)
        now_us, shift = now_us + step, 0
        times[done : done + run] = now_us
        done += run
    return times, at


@kernel
def _runs(data: Array, at: int, count: int, size: int, bits: int) -> tuple[Array, int]:
    """Each word is a value, with how often it repeats in its low bits, or in two more bytes."""
    values, done, longest = np.empty(count, np.uint16), 0, (1 << bits) - 1
    while done < count:
        word, at = _word(data, at, size)
        run = word & longest
        if run == longest:
            run, at = _word(data, at, 2)
        values[done : done + run] = word >> bits
        done += run
    return values, at


@kernel
def _masked(data: Array, at: int, count: int) -> tuple[Array, int]:
    """Each word is a column, with a bit for each of the next five."""
    columns, done = np.empty(count + 5, np.uint16), 0
    while done < count:
        word, at = _word(data, at, 2)
        for step in range(6):
            if step == 0 or word >> 5 - step & 1:
                columns[done] = (word >> 5) + step
                done += 1
    return columns[:count], at
