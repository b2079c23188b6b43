"""iniVation's AEDAT4 files."""

from __future__ import annotations

import os
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import aedat
import numpy as np

from hmnet_ros.errors import RecordingError, reraise
from hmnet_ros.events import Events, Frame
from hmnet_ros.recordings.recording import DRIVER_TOPICS, Recording
from hmnet_ros.recordings.time_units import END_OF_TIME_NS
from hmnet_ros.recordings.topics import choose_name

_MAGIC_SIZE = len(b"#!AER-DAT4.0\r\n")
_MIN_PACKET_SIZE = 12


class Aedat4(Recording):
    """One stream of events, and at most one of frames. Each is chosen by its camera's name."""

    format = encoding = "AEDAT4"

    def __init__(
        self, path: Path, events_topic: str | None = None, image_topic: str | None = None
    ) -> None:
        super().__init__(path)
        damaged = f"{path} is damaged or not an AEDAT4 file"
        with reraise(RecordingError, damaged, RuntimeError, ElementTree.ParseError):
            streams = aedat.Decoder(path).id_to_stream()
            self._start, self._index, sources = _layout(path)
        cameras, imagers = (_named(streams, kind, sources) for kind in ("events", "frame"))
        if not cameras:
            raise RecordingError(f"{path} has no stream of events: record the camera's events too")
        name = choose_name(
            path, cameras, events_topic if len(cameras) > 1 else None, "events_topic"
        )
        self._events_id, self._frames_id = (
            cameras[name],
            _own_frames(cameras, name, imagers, sources),
        )
        if image_topic and len(cameras) + len(imagers) > 2:
            chosen = imagers[choose_name(path, imagers, image_topic, "image_topic")]
            self._frames_id, self.separate_frames = chosen, chosen != self._frames_id
        self.width, self.height = (streams[self._events_id][side] for side in ("width", "height"))
        self.topics = list(
            DRIVER_TOPICS[: 1 if image_topic == "" or self._frames_id is None else 2]
        )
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
            if "frame" in packet and self.has_frames:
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
                if packet["stream_id"] in (self._events_id, self._frames_id):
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


def _layout(path: Path) -> tuple[int, int, dict[int, str]]:
    """The offsets of the first packet and of the index, and the camera of each stream.

    The index is at -1 in an unfinished file.
    """
    with path.open("rb") as file:
        file.seek(_MAGIC_SIZE)
        header = file.read(int.from_bytes(file.read(4), "little"))
    (table,) = struct.unpack_from("<I", header)
    fields = table - struct.unpack_from("<i", header, table)[0]
    at_index, at_text = struct.unpack_from("<HH", header, fields + 6)  # a flatbuffer's fields
    index = struct.unpack_from("<q", header, table + at_index)[0] if at_index else -1
    text = table + at_text + struct.unpack_from("<I", header, table + at_text)[0]
    about = ElementTree.fromstring(header[text + 4 :].partition(b"\0")[0])
    sources = {
        int(stream.attrib["name"]): stream.findtext("node/attr[@key='source']", "")
        for stream in about.iterfind("node[@name='outInfo']/node")
    }
    return _MAGIC_SIZE + 4 + len(header), index, sources


def _named(streams: dict[int, Any], kind: str, sources: dict[int, str]) -> dict[str, int]:
    """The streams of one kind, by their cameras' names, or by number where those do not differ."""
    ids = sorted(number for number, stream in streams.items() if stream["type"] == kind)
    named = {sources[number]: number for number in ids if sources.get(number)}
    return named if len(named) == len(ids) else {str(number): number for number in ids}


def _own_frames(
    cameras: dict[str, int], name: str, imagers: dict[str, int], sources: dict[int, str]
) -> int | None:
    """The frames of the same camera. Where cameras have no names, the streams pair up in order."""
    if len(cameras) == len(imagers) and (len(cameras) == 1 or not any(sources.values())):
        return dict(zip(cameras, imagers.values(), strict=True))[name]
    source = sources.get(cameras[name])
    return next((i for i in imagers.values() if source and sources.get(i) == source), None)


def _events(stored: Any) -> Events:
    t_ns = stored["t"].astype(np.int64) * 1000
    return Events(t_ns, stored["x"].copy(), stored["y"].copy(), stored["on"].astype(np.uint8))


def _pixels(stored: Any) -> Any:
    if stored.dtype == np.uint16:
        stored = (stored >> 8).astype(np.uint8)
    return stored[..., :3] if stored.ndim == 3 else stored
