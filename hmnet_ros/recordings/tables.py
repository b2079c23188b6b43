"""Events as lines of text, as the Event Camera Dataset, v2e and spreadsheets write them."""

from __future__ import annotations

import codecs
import csv
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

import cv2
import numpy as np
from numpy.typing import NDArray

from hmnet_ros.common.formats import UNITS_NS
from hmnet_ros.events import MS, Events, Frame
from hmnet_ros.events.synchronizer import with_frames
from hmnet_ros.recordings.columns import ColumnFile, Columns, find_columns, is_coordinate
from hmnet_ros.recordings.recording import DRIVER_TOPICS
from hmnet_ros.recordings.time_units import unit_named

_SEPARATORS = (";", "\t", ",", None)
"""None is any white space. The comma comes late, as it may be a decimal comma."""
_COMMENTS = ("#", "%")
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE)
_SENSOR = re.compile(r"(?:[#%]\s*geometry\W+|t,x@)?(\d+)(?:[\s,x]+|,y@)(\d+)(?:,on)?")
"""A line with the sensor's size, as E2VID, Metavision and faery write it."""
_TRUTHS = {"true": "1", "false": "0"}
_SAMPLE_LINES = 1000
_BLOCK = 1 << 20
"""How many characters are read at a time."""
_METAVISION_ORDER = [3, 0, 1, 2]


class Table(ColumnFile):
    """The columns are found by their names, or else are t, x, y, p. Titles above are skipped."""

    format = "text"
    _seeks = True

    def __init__(
        self, path: Path, frames: bool, sensor: tuple[int, int] | None, time_unit: str | None
    ) -> None:
        super().__init__(path, time_unit)
        with self._failures_named():
            with self._text(0) as file:
                lines = list(islice(iter(lambda: file.readline(_BLOCK), ""), _SAMPLE_LINES))
            self._skipped, self._separator = _first_row(lines)
            above, sample = lines[: self._skipped], lines[self._skipped :]
            self._find_columns(above, sample)
            self._find_unit(sample)
            if stated := next(filter(None, (_SENSOR.fullmatch(t.strip()) for t in above)), None):
                sensor, self._states_size = (int(stated[1]), int(stated[2])), True
            self._pictures = self._listed_pictures()
            if self._pictures:
                height, width = self._picture(next(iter(self._pictures.values()))).shape[:2]
                sensor = sensor or (width, height)
                self.topics = list(DRIVER_TOPICS[: 2 if frames else 1])
        self.encoding = f"t in {self.time_unit}, x, y, p"
        self._set_sensor(sensor)
        self._check_unit()

    def _find_columns(self, above: list[str], sample: list[str]) -> None:
        width = len(_cells(sample[0], self._separator))
        rows = [(line, _cells(line.lstrip("#% "), self._separator)) for line in above]
        headers = [(line, cells) for line, cells in rows if len(cells) == width or self._separator]
        for i, (_, names) in enumerate(headers):
            if places := find_columns(names):
                units = [names, *(cells for _, cells in headers[i + 1 : i + 2])]
                stated = (unit_named(row[places[0]]) for row in units if len(row) > places[0])
                self._places, self._given_unit = (
                    places,
                    self._given_unit or next(filter(None, stated), None),
                )
                return
        for line, names in headers[-1:]:
            if sum(map(bool, names)) >= 3 and not line.startswith(_COMMENTS):
                self._named(names)  # raises, and says which names are known
        self._places = list(range(4))
        first, _, third, _ = self._tidied(sample)
        if is_coordinate(first) and (abs(third) <= 1).all():
            self._places = _METAVISION_ORDER

    def _find_unit(self, sample: list[str]) -> None:
        """Times with fractions are usually seconds, and whole ones microseconds."""
        times = [row[0] for row in self._rows(sample) if row[0].is_finite()]
        self._time_type = "i8" if times and min(times) > 2**53 else "f8"
        self._usual_unit = (
            "s" if any(t != t.to_integral_value() for t in times) or not any(times) else "us"
        )
        if self.time_unit in ("us", "ns") and (grouped := _grouped(times)):
            raise ValueError(f"its time {grouped} may have a thousands separator: remove those")
        digit = min((int(t.as_tuple().exponent) for t in times), default=0)
        if digit > 0 and 10**digit * UNITS_NS[self.time_unit] > MS and len(set(times)) < len(times):
            raise ValueError(
                f"a spreadsheet has rounded its times, as in {times[0]}: export all digits"
            )

    def _listed_pictures(self) -> dict[float, str]:
        """The Event Camera Dataset lists its frames in ``images.txt``, beside ``events.txt``."""
        listing = self.path.with_name("images.txt")
        if self.path.name != "events.txt" or not listing.is_file():
            return {}
        rows = (line.split() for line in listing.read_text("utf-8-sig").splitlines())
        return {float(row[0]): row[-1] for row in rows if row and _NUMBER.fullmatch(row[0])}

    def _picture(self, name: str) -> NDArray[Any]:
        pixels = cv2.imdecode(np.fromfile(self.path.parent / name, np.uint8), cv2.IMREAD_ANYCOLOR)
        if pixels is None:
            raise ValueError(f"its frame {name} is damaged")
        return pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB)

    def _chunks(self, from_us: int) -> Iterator[Events | Frame]:
        def time_at(block: int) -> float:
            times = (t for t, *_ in self._blocks(block * _BLOCK, 4096) if len(t))
            return float(next(times, [np.inf])[0])

        blocks = self.path.stat().st_size // _BLOCK
        first = self._first_index(blocks, time_at, from_us * 1000)
        chunks = (self._events(*columns) for columns in self._blocks(first * _BLOCK, _BLOCK))
        pictures = self._pictures if self.has_frames else {}
        stamps_ns, names = self._nanoseconds(np.array([*pictures])), [*pictures.values()]
        return with_frames(chunks, stamps_ns, lambda i: self._picture(names[i]), from_us * 1000)

    @contextmanager
    def _text(self, offset: int) -> Iterator[TextIO]:
        with self.path.open("rb") as file:  # Excel's "Unicode text" is UTF-16
            wide = file.read(2) == codecs.BOM_UTF16_LE
        with self.path.open(
            encoding="utf-16-le" if wide else "utf-8-sig", errors="replace"
        ) as text:
            text.seek(offset or 2 * wide)
            yield text

    def _blocks(self, offset: int, size: int) -> Iterator[Columns]:
        with self._text(offset) as file:
            for _ in range(1 if offset else self._skipped):
                file.readline(_BLOCK)
            while text := file.read(size) + file.readline(_BLOCK):
                yield self._parsed(text)

    def _parsed(self, text: str) -> Columns:
        plain = text.lower().replace("true", "1").replace("false", "0")
        plain = plain if self._separator == "," else plain.replace(",", ".")
        lines, points, letters = plain.split("\n"), plain.count("."), "e" in plain or "n" in plain
        # Integers are parsed faster, but NumPy would cut off any fraction in them.
        whole = not letters and points == (len(lines) - 1) * (self._usual_unit == "s")
        time_type = "i8" if whole and not points else self._time_type
        kinds = [("t", time_type), *((name, "i4" if whole else "f8") for name in "xyp")]
        with suppress(ValueError):
            if text.strip():
                table = np.loadtxt(
                    lines,
                    kinds,
                    None,
                    self._separator,
                    usecols=self._places,
                    ndmin=1,
                    quotechar='"',
                )
                return [table[name] for name in "txyp"]
        return self._tidied(text.splitlines(keepends=True), self._time_type)

    def _tidied(self, lines: list[str], time_type: str = "f8") -> Columns:
        """The slow way, for lines among which NumPy's parser has met something unusual."""
        rows = list(self._rows(lines))
        return [np.array([row[i] for row in rows], "f8" if i else time_type) for i in range(4)]

    def _rows(self, lines: list[str]) -> Iterator[list[Decimal]]:
        for line in lines:
            cells = _cells(line, self._separator)
            if not any(cells) or (line.startswith(_COMMENTS) and not _is_row(cells)):
                continue
            wanted = [cells[place] if place < len(cells) else "" for place in self._places]
            wanted[3] = _TRUTHS.get(wanted[3].lower(), wanted[3])
            if (
                "" in wanted
                and not line.endswith("\n")
                and self._number_of(line) > self._skipped + 1
            ):
                self._note_damage(self.path, "is cut short in the middle of an event")
                continue
            for name, cell in zip("txyp", wanted, strict=True):
                if not (_NUMBER.fullmatch(cell) or (name == "t" and cell.lower() == "nan")):
                    raise ValueError(
                        f"line {self._number_of(line)} must have a number for {name}, "
                        f"not {cell[:40]!r}: mend or remove that line"
                    )
            yield [Decimal(cell.replace(",", ".")) for cell in wanted]

    def _number_of(self, line: str) -> int:
        with self._text(0) as file:
            return next((i for i, other in enumerate(file, 1) if other == line), 0)


def _cells(line: str, separator: str | None) -> list[str]:
    if separator is None:  # a unit in brackets stays with its name
        return [cell.strip('"') for cell in re.findall(r"\S+(?: [(\[][^)\]]*[)\]])?", line)]
    row = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in row]


def _grouped(times: list[Decimal]) -> str:
    """The first time with a point or comma, if all look like whole numbers with grouped digits."""
    texts = [str(t) for t in times]
    alike = all(re.fullmatch(r"\d{1,3}|[1-9]\d{0,2}\.\d{3}", text) for text in texts)
    return next((text for text in texts if alike and "." in text), "")


def _is_row(cells: list[str]) -> bool:
    """Three numbers are enough, so that a first row with a bad cell is not taken for a title."""
    numbers = sum(bool(_NUMBER.fullmatch(cell)) or cell.lower() in _TRUTHS for cell in cells)
    return numbers >= 3 and cells[0] not in _COMMENTS


def _first_row(lines: list[str]) -> tuple[int, str | None]:
    """How many lines lie above the events, and what separates their cells."""
    for i, line in enumerate(lines):
        for separator in _SEPARATORS:
            is_comment = separator is None and line.startswith(_COMMENTS)
            if not is_comment and _is_row(_cells(line, separator)):
                return i, separator
    raise ValueError("it has no lines with the numbers t, x, y and p")
