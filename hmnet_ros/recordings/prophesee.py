"""Prophesee's ``.raw`` (EVT2, EVT3) and ``.dat`` files."""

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
from hmnet_ros.events.codecs import PayloadDecoder
from hmnet_ros.recordings.event_file import CHUNK, EventFile

_HEADER = re.compile(rb"(?:% (?!end\b).*\n)*(?:% end.*\n)?")
_LONGEST_HEADER = 1 << 16
_WORDS = {"EVT2": "<u4", "EVT3": "<u2", "DAT": "<u8"}
_PIXEL_EVENTS = (b"\x00\x08", b"\x0c\x08")
"""The type and record size that follow a ``.dat`` header."""
_TIME_HIGH = 8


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
            self.encoding = f"EVT{version[1].removesuffix('.0')}" if version else "no encoding"
            if self.encoding not in _WORDS:
                raise RecordingError(f"{path} names {self.encoding}, but must be EVT2 or EVT3")
        self._states_size = _geometry(text) is not None
        self._set_sensor(_geometry(text) or sensor)

    def _chunks(self, from_us: int) -> Iterator[Events]:
        skipped, count = 0, (self.path.stat().st_size - self._start) // 8
        if self.encoding == "DAT" and from_us > 0 and count:
            times = np.memmap(self.path, "<u4", "r", self._start, (count, 2))[:, 0]
            skipped = bisect_left(times, from_us) if times[0] <= times[-1] else 0
        decode = {"EVT2": _evt2, "EVT3": _evt3, "DAT": _dat}[self.encoding]
        return decode(self._words(skipped))

    def _words(self, skipped: int) -> Iterator[NDArray[Any]]:
        word = np.dtype(_WORDS[self.encoding])
        with self.path.open("rb") as file:
            file.seek(self._start + skipped * word.itemsize)
            while data := file.read(CHUNK * word.itemsize):
                if len(data) >= word.itemsize:
                    yield np.frombuffer(data, word, len(data) // word.itemsize)
                if len(data) % word.itemsize:
                    self._note_damage(self.path, "is cut short in the middle of an event")


def _geometry(header: str) -> tuple[int, int] | None:
    if both := re.search(r"^% geometry (\d+)x(\d+)", header, re.MULTILINE):
        return int(both[1]), int(both[2])
    width, height = (re.search(rf"(?i)\b{side}[ =](\d+)", header) for side in ("width", "height"))
    return (int(width[1]), int(height[1])) if width and height else None


def _unwrapped(times: NDArray[Any], before: int | None, bits: int) -> NDArray[np.int64]:
    """Undo the wrap-around of a counter of ``bits`` bits, going on from the time ``before``."""
    times, half = times.astype(np.int64), 1 << bits - 1
    before = int(times[0]) if before is None else before
    return before + np.cumsum((np.diff(times, prepend=before) + half & 2 * half - 1) - half)


def _evt3(chunks: Iterator[NDArray[Any]]) -> Iterator[Events]:
    decoder = PayloadDecoder()
    return (decoder.decode("evt3", words.view(np.uint8), 0) for words in chunks)


def _evt2(chunks: Iterator[NDArray[Any]]) -> Iterator[Events]:
    high = None
    for words in chunks:
        kinds = words >> 28
        marks = kinds == _TIME_HIGH
        highs = np.array([-1 if high is None else high])  # events before the first have no time
        if marks.any():
            highs = np.append(highs, _unwrapped(words[marks] & 0xFFFFFFF, high, 28))
            high = int(highs[-1])
        highs = highs[np.cumsum(marks)]
        wanted = (kinds <= 1) & (highs >= 0)
        events = words[wanted]
        t_us = highs[wanted] << 6 | events >> 22 & 0x3F
        yield Events(t_us * 1000, events >> 11 & 0x7FF, events & 0x7FF, kinds[wanted])


def _dat(chunks: Iterator[NDArray[Any]]) -> Iterator[Events]:
    last_us = None
    for records in chunks:
        times, places = records.view("<u4").reshape(-1, 2).T
        t_us = _unwrapped(times, last_us, 32)
        last_us = int(t_us[-1])
        yield Events(t_us * 1000, places & 0x3FFF, places >> 14 & 0x3FFF, places >> 28 & 1)
