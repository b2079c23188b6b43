"""Annotated videos."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

import cv2

from hmnet_ros.errors import HmnetError
from hmnet_ros.events import SECOND
from hmnet_ros.render.painters import Picture

_RATE = 20
_PERIOD_NS = SECOND // _RATE


class Video:
    """An MPEG-4 file that plays at the speed of event time. It is made with its first picture."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._writer: cv2.VideoWriter | None = None
        self._due_ns: int | None = None

    def add(self, t_ns: int, draw: Callable[[], Picture]) -> None:
        """Offer an RGB picture of this instant. It is drawn only if one is due."""
        if self._due_ns is None or not -_PERIOD_NS <= t_ns - self._due_ns <= 10 * SECOND:
            self._due_ns = t_ns
        if t_ns < self._due_ns:
            return
        picture = cv2.cvtColor(draw(), cv2.COLOR_RGB2BGR)
        if self._writer is None:
            codec, size = cv2.VideoWriter.fourcc(*"mp4v"), picture.shape[1::-1]
            self._writer = cv2.VideoWriter(str(self._path.resolve()), codec, _RATE, size)
            if not self._writer.isOpened():
                raise HmnetError(f"cannot write the video {self._path}")
        while self._due_ns <= t_ns:
            self._writer.write(picture)
            self._due_ns += _PERIOD_NS

    def close(self) -> None:
        if self._writer is not None:
            self._writer.release()
