"""Prophesee's ``.raw`` (EVT2, EVT2.1, EVT3) and ``.dat`` files."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hmnet_ros.errors import RecordingError
from hmnet_ros.events import Events
from hmnet_ros.events.codecs import WORD_TYPES, PayloadDecoder
from hmnet_ros.events.jumps import LATE_NS
from hmnet_ros.recordings.event_file import EventFile, unwrapped

_HEADER = re.compile(rb"(?:% (?!end\b).*\n)*(?:% end.*\n)?")
_LONGEST_HEADER = 1 << 16
_CODECS = {"EVT2": "evt2", "EVT2.1": "evt21", "EVT3": "evt3"}
_PIXEL_EVENTS = (b"\x00\x08", b"\x0c\x08")
"""The type and record size that follow a ``.dat`` header."""


class Prophesee(EventFile):
    format = "Prophesee"

    def __init__(self, path: Path, sensor: tuple[int, int] | None) -> None:
        super().__init__(path)
        with path.open("rb") as file:
            start = file.read(_LONGEST_HEADER)
        header = _HEADER.findall(start)[0]
        self._start, text = len(header), header.decode("latin-1")
        if path.suffix.lower() == ".dat":
            self.encoding, self._start = "DAT", self._start + 2
            if start[len(header) : self._start] not in _PIXEL_EVENTS:
                raise RecordingError(f"{path} is not a Prophesee .dat file of pixel events")
        else:
            version = re.search(r"^% (?:evt |format EVT)([\d.]+)", text, re.MULTILINE)
            number = version and version[1].removesuffix(".0").replace("21", "2.1")
            self.encoding = f"EVT{number}" if number else "no encoding"
            if self.encoding not in _CODECS:
                raise RecordingError(
                    f"{path} names {self.encoding}, but must be one of {', '.join(_CODECS)}"
                )
        self._seeks = self.encoding == "DAT"
        self._states_size = _geometry(text) is not None
        self._set_sensor(_geometry(text) or sensor)

    def _chunks(self, from_us: int) -> Iterator[Events]:
        if self.encoding == "DAT":
            return _dat(
                self._words(self._start + 8 * self._events_before(from_us - LATE_NS // 1000), "<u8")
            )
        decoder, codec = PayloadDecoder(), _CODECS[self.encoding]
        chunks = self._words(self._start, WORD_TYPES[codec])
        return (decoder.decode(codec, words.view(np.uint8), 0) for words in chunks)

    def _events_before(self, t_us: int) -> int:
        """How many of a ``.dat``'s events can be skipped. The last one never is."""
        count = (self.path.stat().st_size - self._start) // 8
        if t_us <= 0 or not count:
            return 0
        times = np.memmap(self.path, "<u4", "r", self._start, (count, 2))[:, 0]
        return min(bisect_left(times, t_us, key=int), count - 1) if times[0] <= times[-1] else 0


def _geometry(header: str) -> tuple[int, int] | None:
    if both := re.search(r"^% geometry (\d+)x(\d+)", header, re.MULTILINE):
        return int(both[1]), int(both[2])
    width, height = (re.search(rf"(?i)\b{side}[ =](\d+)", header) for side in ("width", "height"))
    return (int(width[1]), int(height[1])) if width and height else None


def _dat(chunks: Iterator[NDArray[Any]]) -> Iterator[Events]:
    last_us = None
    for records in chunks:
        times, places = records.view("<u4").reshape(-1, 2).T
        t_us = unwrapped(times, last_us, 32)
        last_us = int(t_us[-1])
        yield Events(t_us * 1000, places & 0x3FFF, places >> 14 & 0x3FFF, places >> 28 & 1)
