"""Events as columns of plain numbers, as NumPy, HDF5 and text files hold them."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hmnet_ros.common.formats import UNITS_NS
from hmnet_ros.events import Events
from hmnet_ros.events.data import MAX_SIDE
from hmnet_ros.events.jumps import LATE_NS, MAX_DISORDER_NS
from hmnet_ros.recordings.event_file import CHUNK, EventFile
from hmnet_ros.recordings.time_units import check_pace, nanoseconds, unit_named

Columns = Sequence[NDArray[Any]]
"""t, x, y and p."""

NAMES = "t, x, y and p, or names such as timestamp and polarity"
_PLACE = r"( ?(pos|position|coord|coordinate|addr|address))?"
_PATTERNS = (
    r"ts?|times?|time ?stamps?|stamps?",
    rf"xs?{_PLACE}|col|column",
    rf"ys?{_PLACE}|row",
    r"ps?|pols?|polarity|polarities|on|sign",
)
_MAX_FALLING_SHARE = 0.2


class Rows(NamedTuple):
    """Stored columns, which are read a slice at a time."""

    length: int
    read: Callable[[slice], Columns]


def find_columns(names: Iterable[str]) -> list[int] | None:
    """Where t, x, y and p are among these names, if each is there once.

    Case does not matter, and a name may end in a unit or a remark, as ``t_us`` and ``Time (s)`` do.
    """
    bare = []
    for name in names:
        words = re.findall(r"[^\s_.-]+", re.split(r"[(\[/@]", name.lower())[0])
        has_unit = len(words) > 1 and (unit_named(words[-1]) or words[-1] == "px")
        bare.append(" ".join(words[:-1] if has_unit else words).removeprefix("event "))
    places = [[i for i, name in enumerate(bare) if re.fullmatch(p, name)] for p in _PATTERNS]
    return [found[0] for found in places] if all(len(found) == 1 for found in places) else None


def is_coordinate(t: NDArray[Any]) -> bool:
    """Whether a column that should be times goes up and down as pixels do."""
    return _is_common(t[1:] < t[:-1]) and t.max() < MAX_SIDE and bool((t == np.floor(t)).all())


def _whole_pixels(column: NDArray[Any]) -> NDArray[Any]:
    if column.dtype.kind != "f":
        return column
    if (column != np.floor(column)).any():
        raise ValueError("its x and y must be whole pixels")
    return column.clip(-1, MAX_SIDE).astype(np.int16)


def _is_common(falls: NDArray[np.bool_]) -> bool:
    return bool(np.count_nonzero(falls) > max(1, _MAX_FALLING_SHARE * len(falls)))


class ColumnFile(EventFile):
    """A time unit that neither the user nor the file gave must be plausible."""

    def __init__(self, path: Path, time_unit: str | None) -> None:
        super().__init__(path)
        self._given_unit, self._usual_unit = time_unit, "us"

    @property
    def time_unit(self) -> str:
        return self._given_unit or self._usual_unit

    def _named(self, names: Sequence[str]) -> list[str]:
        """The names of t, x, y and p. A unit in that of t counts, unless the user gave one."""
        places = find_columns(names)
        if places is None:
            raise ValueError(f"it must have the columns {NAMES}, not {', '.join(names)[:200]}")
        self._given_unit = self._given_unit or unit_named(names[places[0]])
        return [names[place] for place in places]

    def _first_chunks(self, count: int | None = None) -> Iterator[Events]:
        return islice((item for item in self._chunks(0) if isinstance(item, Events)), count)

    def _check_unit(self) -> None:
        if not self._given_unit:
            with self._failures_named():
                check_pace(self._first_chunks(), self.time_unit, (self.width, self.height))

    def _nanoseconds(self, times: NDArray[Any]) -> NDArray[np.int64]:
        return nanoseconds(times, self.time_unit, assumed=not self._given_unit)

    def _first_index(self, count: int, time_at: Callable[[int], Any], from_ns: int) -> int:
        """Where to start for the events from that time on, or for the last one if none is later."""
        start = (from_ns - LATE_NS) / UNITS_NS[self.time_unit]
        return max(0, bisect_left(range(count), start, key=time_at) - 1) if start > 0 else 0

    def _read(self, rows: Rows, from_ns: int) -> Iterator[Events]:
        first = self._first_index(rows.length, lambda i: rows.read(slice(i, i + 1))[0][0], from_ns)
        for start in range(first, rows.length, CHUNK):
            yield self._events(*rows.read(slice(start, min(start + CHUNK, rows.length))))

    def _events(self, t: NDArray[Any], x: NDArray[Any], y: NDArray[Any], p: NDArray[Any]) -> Events:
        """Convert columns of any numeric type. Raises ``ValueError`` if they cannot be events."""
        t, x, y, p = map(np.ascontiguousarray, (t, x, y, p))
        if is_coordinate(t):
            raise ValueError("its times do not rise: the order must be t, x, y, p")
        x, y = _whole_pixels(x), _whole_pixels(y)
        if not ((p == 1) | (p == 0) | (p == -1)).all():
            raise ValueError("its polarities must be -1, 0 or 1")
        t_ns = self._nanoseconds(t)
        if _is_common(np.diff(t_ns) < -MAX_DISORDER_NS):
            raise ValueError(
                f"its times, read in {self.time_unit}, are far out of order: sort them"
            )
        return Events(t_ns, x, y, p)
