"""iniVation's AEDAT4 files."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import aedat
import numpy as np

from hmnet_ros.errors import RecordingError
from hmnet_ros.events import Events, Frame
from hmnet_ros.recordings.recording import DRIVER_TOPICS, Recording


class Aedat4(Recording):
    """A file with one stream of events, and at most one of frames."""

    format = encoding = "AEDAT4"

    def __init__(self, path: Path, frames: bool) -> None:
        super().__init__(path)
        try:
            streams = list(aedat.Decoder(path).id_to_stream().values())
        except RuntimeError as error:
            raise RecordingError(f"{path} is damaged or not an AEDAT4 file: {error}") from error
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

    def frame_events(self, window: str) -> Iterator[tuple[int, Events]]:
        """Each frame's stamp, with the events of its ``exposure``, its ``readout``, or the
        ``interval`` since the frame before. The whole file is held in memory.
        """
        frames, packets = [], []
        for packet in self._packets():
            if "frame" in packet:
                frames.append(packet["frame"] | {"pixels": None})
            elif "events" in packet:
                packets.append(_events(packet["events"]))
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
                self.counters.frames += 1
                yield Frame(packet["frame"]["t"] * 1000, _pixels(packet["frame"]["pixels"]))
            elif len(packet.get("events", ())):
                self.counters.events += len(packet["events"])
                yield _events(packet["events"])

    def _packets(self) -> Iterator[Any]:
        try:
            yield from aedat.Decoder(self.path)
        except RuntimeError as error:
            raise RecordingError(f"{self.path} is damaged or cut short: {error}") from error


def _events(stored: Any) -> Events:
    t_ns = stored["t"].astype(np.int64) * 1000
    return Events(t_ns, stored["x"].copy(), stored["y"].copy(), stored["on"].astype(np.uint8))


def _pixels(stored: Any) -> Any:
    if stored.dtype == np.uint16:
        stored = (stored >> 8).astype(np.uint8)
    return stored[..., :3] if stored.ndim == 3 else stored
