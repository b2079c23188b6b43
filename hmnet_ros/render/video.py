"""Annotated videos."""

from __future__ import annotations

import os
import struct
from collections.abc import Callable
from pathlib import Path

import cv2

from hmnet_ros.errors import HmnetError
from hmnet_ros.events import SECOND
from hmnet_ros.render.painters import RgbImage

_RATE = 20
_PERIOD_NS = SECOND // _RATE


class VideoWriter:
    """An MPEG-4 file that plays at the speed of event time. The first picture creates it.

    It is complete at the end of its ``with`` block, which raises if the disk was full.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._writer: cv2.VideoWriter | None = None
        self._due_ns: int | None = None

    def __enter__(self) -> VideoWriter:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if self._writer is not None:
            self._writer.release()
        if failure is None and self._writer is not None and not _is_whole(self._path):
            raise self._write_error()

    def add(self, t_ns: int, draw: Callable[[], RgbImage]) -> None:
        """Offer an RGB picture of this instant. It is drawn only if one is due."""
        if self._due_ns is None or not -_PERIOD_NS <= t_ns - self._due_ns <= 10 * SECOND:
            self._due_ns = t_ns
        if t_ns < self._due_ns:
            return
        picture = cv2.cvtColor(draw(), cv2.COLOR_RGB2BGR)
        if self._writer is None:
            codec, size = cv2.VideoWriter.fourcc(*"mp4v"), picture.shape[1::-1]
            self._writer = cv2.VideoWriter(
                str(self._path.resolve()), cv2.CAP_FFMPEG, codec, _RATE, size
            )
            if not self._writer.isOpened():
                raise self._write_error()
        while self._due_ns <= t_ns:
            self._writer.write(picture)
            self._due_ns += _PERIOD_NS

    def _write_error(self) -> HmnetError:
        return HmnetError(
            f"cannot write the video {self._path.name}: free some space, or write to another disk"
        )


def _is_whole(path: Path) -> bool:
    """Whether the MP4 boxes end exactly where the file does, and the last one is the index."""
    kind, size = b"", path.stat().st_size
    with path.open("rb") as file:
        while len(header := file.read(16)) == 16:
            length, kind, long_length = struct.unpack(">I4sQ", header)
            if length == 0:
                return False
            file.seek((long_length if length == 1 else length) - 16, os.SEEK_CUR)
        return kind == b"moov" and file.tell() == size
