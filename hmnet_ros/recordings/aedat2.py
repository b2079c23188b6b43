"""AEDAT 2.0 files, as jAER and v2e write them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from hmnet_ros.errors import RecordingError
from hmnet_ros.events import Events
from hmnet_ros.recordings.event_file import EventFile, unwrapped

_HEADER_LINE = re.compile(rb"#[^\x00-\x08\x0e-\x1f]+\n")
"""An event's first byte can be a # too, but it is not followed by a line of text."""
_LONGEST_LINE = 1 << 20


class _Address(NamedTuple):
    """The bits of a chip's 32-bit addresses."""

    x: int
    y: int
    polarity: int
    brighter: int
    """The polarity's bit where the pixel became brighter."""
    no_event: int
    """Those that mark a frame's or an IMU's sample, or a trigger."""


_DAVIS = _Address(0x3FF << 12, 0x1FF << 22, 1 << 11, 1 << 11, 1 << 31 | 1 << 10)
_DVS128 = _Address(0x7F << 1, 0x7F << 8, 1, 0, 1 << 15)
_DVS640 = _Address(0x3FF << 1, 0x3FF << 11, 1, 1, 0)
_CHIPS = {
    r"davis?346": ((346, 260), _DAVIS),
    r"davis240|sbret": ((240, 180), _DAVIS),
    r"davis640": ((640, 480), _DAVIS),
    r"davis128": ((128, 128), _DAVIS),
    r"dvs128|tmpdiff128": ((128, 128), _DVS128),
    r"dvs640": ((640, 480), _DVS640),
}


class Aedat2(EventFile):
    """Only the events are read. jAER counts from the bottom right, so they are turned round."""

    format = encoding = "AEDAT2"

    def __init__(self, path: Path, sensor: tuple[int, int] | None) -> None:
        super().__init__(path)
        self._start, header = _header(path)
        if not header.startswith("#!aer-dat2"):
            raise RecordingError(f"{path} is not in version 2 or 4 of AEDAT: convert it with DV")
        named = re.search(r"aechip: *(\S+)", header)
        if named:
            chip = next((_CHIPS[name] for name in _CHIPS if re.search(name, named[1])), None)
            if chip is None:
                raise RecordingError(f"{path} is from a {named[1][-40:]}, not a DAVIS or a DVS128")
            (sensor, self._address), self._states_size = chip, True
        elif "v2e" in header:  # it has no triggers, and marks its noise events with their bit
            self._address = _DVS640 if sensor == (640, 480) else _DAVIS._replace(no_event=0)
        else:
            self._address = _DVS128 if sensor == (128, 128) else _DAVIS
        self._mirrored = not (named and named[1] == "davi346")  # aedat4to2 turns only the rows
        self._set_sensor(sensor)

    def _chunks(self, from_us: int) -> Iterator[Events]:
        bits, last_us = self._address, None
        for records in self._words(self._start, ">u8"):
            addresses, times = records.view(">u4").reshape(-1, 2).T.astype("u4", order="C")
            wanted = addresses & bits.no_event == 0
            if not wanted.any():
                continue
            addresses, t_us = addresses[wanted], unwrapped(times[wanted], last_us, 32)
            last_us = int(t_us[-1])
            x, y = (((addresses & mask) // (mask & -mask)).astype("i2") for mask in bits[:2])
            x, y = self.width - 1 - x if self._mirrored else x, self.height - 1 - y
            yield Events(t_us * 1000, x, y, addresses & bits.polarity == bits.brighter)


def _header(path: Path) -> tuple[int, str]:
    """Its length, and its text in lower case."""
    lines = []
    with path.open("rb") as file:
        while _HEADER_LINE.fullmatch(line := file.readline(_LONGEST_LINE)):
            lines.append(line.decode("latin-1").lower())
            if "end of ascii header" in lines[-1]:
                break
    return sum(map(len, lines)), "".join(lines)
