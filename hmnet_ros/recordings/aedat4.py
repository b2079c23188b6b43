"""iniVation's AEDAT4 files."""

from __future__ import annotations

import os
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import aedat
import numpy as np

from hmnet_ros.errors import RecordingError, reraise
from hmnet_ros.events import Events, Frame
from hmnet_ros.recordings.recording import DRIVER_TOPICS, Recording
from hmnet_ros.recordings.time_units import END_OF_TIME_NS

_MAGIC_SIZE = len(b"#!AER-DAT4.0\r\n")
_MIN_PACKET_SIZE = 12


class Aedat4(Recording):
    """A file with one stream of events, and at most one of frames."""

    format = encoding = "AEDAT4"

    def __init__(self, path: Path, frames: bool) -> None:
        super().__init__(path)
        with reraise(RecordingError, f"{path} is damaged or not an AEDAT4 file", RuntimeError):
            streams = list(aedat.Decoder(path).id_to_stream().values())
        cameras, imagers = (
            [s for s in streams if s["type"] == kind] for kind in ("events", "frame")
        )
        if len(cameras) != 1 or len(imagers) > 1:
            raise RecordingError(
                f"{path} has {len(cameras)} event streams and {len(imagers)} frame streams, "
                "but must hold one camera"
            )
        self.width, self.height = cameras[0]["width"], cameras[0]["height"]
        self.topics = list(DRIVER_TOPICS[: 2 if frames and imagers else 1])
        self._start, self._index = _layout(path)
        if not 0 <= self._index < path.stat().st_size:
            self._note_damage(
                path, "has no index, as its recorder did not finish or it was cut short"
            )

    def frame_events(self, window: str) -> Iterator[tuple[int, Events]]:
        """Each frame's stamp, with the events of its ``exposure``, its ``readout``, or the
        ``interval`` since the frame before. The whole file is held in memory.
        """
        frames, packets = [], []
        for packet in self._packets():
            if "frame" in packet:
                frames.append(packet["frame"] | {"pixels": None})
            elif "events" in packet:
                packets.append(self._valid(_events(packet["events"])))
        events = Events.join(packets)
        for before, frame in zip([None, *frames], frames, strict=False):
            limits_us = {
                "exposure": (frame["exposure_begin_t"], frame["exposure_end_t"]),
                "readout": (frame["begin_t"], frame["end_t"]),
                "interval": (before["t"] if before else frame["t"] - 40_000, frame["t"]),
            }[window]
            start, stop = np.searchsorted(events.t_ns, np.array(limits_us) * 1000)
            yield frame["t"] * 1000, events[start:stop].copy()

    def _stored_items(self) -> Iterator[Events | Frame]:
        for packet in self._packets():
            if "frame" in packet and len(self.topics) > 1:
                t_ns = packet["frame"]["t"] * 1000
                if 0 <= t_ns < END_OF_TIME_NS:
                    self.counters.frames += 1
                    yield Frame(t_ns, _pixels(packet["frame"]["pixels"]))
                else:
                    self.counters.bad_messages += 1
            elif "events" in packet and len(events := self._valid(_events(packet["events"]))):
                yield events

    def _packets(self) -> Iterator[Any]:
        try:
            for _, packet in zip(self._positions(), aedat.Decoder(self.path), strict=False):
                yield packet
        except RuntimeError as error:
            self._note_damage(self.path, f"is damaged or cut short ({error})")

    def _positions(self) -> Iterator[int]:
        """Each packet's offset. A power cut can leave zeros there, at which the decoder panics."""
        with self.path.open("rb", buffering=0) as file:
            position = file.seek(self._start)
            while position != self._index and len(header := file.read(8)) == 8:
                size = int.from_bytes(header[4:], "little")
                if size < _MIN_PACKET_SIZE:
                    raise RuntimeError(f"there is no packet at byte {position}")
                yield position
                position = file.seek(size, os.SEEK_CUR)


def _layout(path: Path) -> tuple[int, int]:
    """The offsets of the first packet and of the index, which is -1 in an unfinished file."""
    with path.open("rb") as file:
        file.seek(_MAGIC_SIZE)
        header = file.read(int.from_bytes(file.read(4), "little"))
    (table,) = struct.unpack_from("<I", header)
    fields = table - struct.unpack_from("<i", header, table)[0]
    (offset,) = struct.unpack_from("<H", header, fields + 6)  # the flatbuffer's second field
    index = struct.unpack_from("<q", header, table + offset)[0] if offset else -1
    return _MAGIC_SIZE + 4 + len(header), index


def _events(stored: Any) -> Events:
    t_ns = stored["t"].astype(np.int64) * 1000
    return Events(t_ns, stored["x"].copy(), stored["y"].copy(), stored["on"].astype(np.uint8))


def _pixels(stored: Any) -> Any:
    if stored.dtype == np.uint16:
        stored = (stored >> 8).astype(np.uint8)
    return stored[..., :3] if stored.ndim == 3 else stored
