"""H.264 videos that browsers play, with the time beneath the picture."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import av
import numpy as np

from hmnet_ros.events import SECOND
from hmnet_ros.render.text import TAG_HEIGHT, RgbImage, paste, tag

_RATE = 20
_LONGEST_PAUSE_NS = 10 * SECOND
_ENCODING = {"preset": "veryfast", "crf": "20", "threads": "2", "colorspace": "smpte170m"}


class VideoWriter:
    """An MP4 file that follows event time. The first picture creates it.

    Args:
        path: The file, which is complete at the end of the ``with`` block.
        origin_ns: The event time at which the time stamp shows 0.
        slow_motion: How many times slower than event time the video plays.
    """

    def __init__(self, path: Path, origin_ns: int, slow_motion: float = 1) -> None:
        self._file = av.open(str(path.absolute()), "w", "mp4", {"movflags": "faststart"})
        self._stream: Any = None
        self._origin_ns, self._period_ns = origin_ns, round(SECOND / _RATE / slow_motion)
        self._speed = "" if slow_motion == 1 else f"({slow_motion:g} times slower)"
        self._due_ns: int | None = None

    def __enter__(self) -> VideoWriter:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        try:
            if self._stream and failure is None:
                self._file.mux(self._stream.encode())
                self._file.close()
        finally:
            with suppress(av.FFmpegError):  # the first error is the one to report
                self._file.close()

    def add(self, t_ns: int, draw: Callable[[], RgbImage]) -> None:
        """Offer an RGB picture of this instant. It is drawn only if one is due."""
        if self._due_ns is None or not -self._period_ns <= t_ns - self._due_ns <= _LONGEST_PAUSE_NS:
            self._due_ns = t_ns
        if t_ns < self._due_ns:
            return
        picture = self._stamped(draw(), t_ns)
        if self._stream is None:
            self._stream = self._file.add_stream("libx264", _RATE, _ENCODING)
            codec = self._stream.codec_context
            codec.height, codec.width, _ = picture.shape
        while self._due_ns <= t_ns:
            self._file.mux(self._stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
            self._due_ns += self._period_ns

    def _stamped(self, picture: RgbImage, t_ns: int) -> RgbImage:
        height, width, _ = picture.shape
        # H.264 needs even sides.
        stamped = np.pad(picture, ((0, TAG_HEIGHT + height % 2), (0, width % 2), (0, 0)))
        time = f"{(t_ns - self._origin_ns) / SECOND:.3f} s"
        paste(stamped, tag((0, 0, 0), time, self._speed), 0, height)
        return stamped
