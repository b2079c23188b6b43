"""Annotated videos."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import cv2

from hmnet_ros.errors import HmnetError
from hmnet_ros.events import SECOND
from hmnet_ros.inference import Detections
from hmnet_ros.render.overlay import Overlay

_RATE = 25
_PERIOD_NS = SECOND // _RATE


class Video:
    """An MPEG-4 file that plays at the speed of event time. It is made with its first picture."""

    def __init__(self, path: Path, classes: Sequence[str], width: int, height: int) -> None:
        self.overlay = Overlay(classes)
        self._path, self._size = path, (width, height)
        self._writer: cv2.VideoWriter | None = None
        self._due_ns: int | None = None

    def add(self, result: Detections) -> None:
        """Draw this result if a picture is due. Show ``overlay`` the stream first."""
        if self._due_ns is None or not -_PERIOD_NS <= result.t_ns - self._due_ns <= 10 * SECOND:
            self._due_ns = result.t_ns
        if result.t_ns < self._due_ns:
            return
        picture = cv2.cvtColor(self.overlay.draw(result, *self._size), cv2.COLOR_RGB2BGR)
        if self._writer is None:
            codec, size = cv2.VideoWriter.fourcc(*"mp4v"), picture.shape[1::-1]
            self._writer = cv2.VideoWriter(str(self._path.resolve()), codec, _RATE, size)
            if not self._writer.isOpened():
                raise HmnetError(f"cannot write the video {self._path}")
        while self._due_ns <= result.t_ns:
            self._writer.write(picture)
            self._due_ns += _PERIOD_NS

    def close(self) -> None:
        if self._writer is not None:
            self._writer.release()
