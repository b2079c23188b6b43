"""Random access to any recording, through an unpacked copy in temporary files."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator
from tempfile import TemporaryFile
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hmnet_ros.errors import RecordingError
from hmnet_ros.events import Events, Frame
from hmnet_ros.events.jumps import is_near, with_stream_time
from hmnet_ros.recordings.recording import Recording


class RandomAccessCache:
    """Reads a recording once, and indexes it by time. Each event takes 13 bytes of disk.

    Raises:
        RecordingError: If the recording's time jumps back, as a time is then ambiguous.
    """

    def __init__(self, recording: Recording) -> None:
        self._file = TemporaryFile()  # noqa: SIM115 (it lives as long as this object)
        self._index: list[tuple[int, int, bool]] = []  # latest time so far, offset, is a frame
        latest_ns = 0
        for now_ns, item in with_stream_time(recording):
            if isinstance(item, Events):
                if now_ns < latest_ns and not is_near(now_ns, latest_ns):
                    raise RecordingError(f"time jumps back in {recording.path}, at {latest_ns} ns")
                latest_ns = max(latest_ns, now_ns)
            self._index.append((latest_ns, self._file.tell(), isinstance(item, Frame)))
            for array in vars(item).values():
                np.save(self._file, array)

    def since(self, t_ns: int, frames: bool) -> Iterator[Events | Frame]:
        """Everything from that time on, and a little before it."""
        first = max(0, bisect_left(self._index, (t_ns,)) - 1)
        for _, offset, is_frame in map(self._index.__getitem__, range(first, len(self._index))):
            if not is_frame:
                yield Events(*self._arrays(offset, 4))
            elif frames:
                stamp, pixels = self._arrays(offset, 2)
                yield Frame(int(stamp), pixels)

    def _arrays(self, offset: int, count: int) -> list[NDArray[Any]]:
        self._file.seek(offset)
        return [np.load(self._file) for _ in range(count)]
