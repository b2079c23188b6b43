"""The part of a recording that ``hmnet run`` works on."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NoReturn

from tqdm import tqdm

from hmnet_ros.errors import RecordingError, SettingError
from hmnet_ros.events import MS, SECOND, Events, Frame
from hmnet_ros.events.counters import Counters
from hmnet_ros.events.jumps import end_ns, is_near, start_ns, with_stream_time
from hmnet_ros.events.synchronizer import in_time_order
from hmnet_ros.recordings import Recording
from hmnet_ros.recordings.recording import as_packets

_LEAD_IN_NS = 200 * MS
"""The model starts this much early, so that it has warmed up when the excerpt begins."""
_PROGRESS = "{percentage:3.0f}%|{bar}| {n:.1f} of {total:.1f} s [{elapsed}<{remaining}]"
_ENDLESS_PROGRESS = "{n:.1f} s of the recording [{elapsed}]"


class Excerpt:
    """A recording from ``start_s`` to ``end_s`` after its first event. 0 leaves that end open."""

    def __init__(self, recording: Recording, start_s: float = 0, end_s: float = 0) -> None:
        self.recording, self.origin_ns = recording, _first_ns(recording)
        self._start_s, self._end_s = start_s, end_s
        self.span_ns = range(
            self.origin_ns + round(start_s * SECOND) if start_s else -(2**63),
            self.origin_ns + round(end_s * SECOND) + 1 if end_s else 2**63,
        )
        """The times whose results are wanted."""
        self._fed_from_ns = self.span_ns.start - _LEAD_IN_NS
        self._reached = False

    def __iter__(self) -> Iterator[tuple[int, Events | Frame]]:
        """Each item with the time that the stream has reached. A terminal shows the progress."""
        with self._progress() as progress:
            for now_ns, item in with_stream_time(as_packets(self._items())):
                self._reached |= now_ns >= self.span_ns.start
                if (item.t_ns if isinstance(item, Frame) else now_ns) >= self._fed_from_ns:
                    yield now_ns, item
                if now_ns >= self.span_ns.stop:
                    return
                done_s = (now_ns - self.origin_ns) / SECOND - self._start_s
                progress.update(max(min(done_s, progress.total or done_s) - progress.n, 0))

    def frame_time_ns(self, after_s: float) -> int:
        """The time so long after the recording's first frame. The frames must last until then."""
        first_ns = None
        for frame in (item for item in self.recording if isinstance(item, Frame)):
            first_ns = frame.t_ns if first_ns is None else first_ns
            if 0 <= after_s <= (frame.t_ns - first_ns) / SECOND:
                t_ns = first_ns + round(after_s * SECOND)
                if not self._fed_from_ns <= t_ns < self.span_ns.stop:
                    raise SettingError("--box-time must lie between --start and --end")
                return t_ns
        raise SettingError(
            f"tracking needs frames, and {self.recording.path} has none at that time"
        )

    def require_input(self) -> None:
        """Raises :class:`RecordingError` if the latest iteration found nothing to work on."""
        if self._start_s and not self._reached:
            raise RecordingError(f"{self.recording.path} ends before {self._start_s:g} s")
        self.recording.require_events()

    def _items(self) -> Iterator[Events | Frame]:
        if not self._start_s:
            return iter(self.recording)
        self.recording.counters = Counters()
        items = self.recording.since(max(self._fed_from_ns, 0))
        return in_time_order(items) if self.recording.has_frames else items

    def _progress(self) -> tqdm[NoReturn]:
        progress = tqdm(bar_format=_ENDLESS_PROGRESS, disable=None, leave=False)
        if not progress.disable:  # the length can take a moment to find
            ends_s = self._end_s, (self.recording.duration_ns or 0) / SECOND
            if (length_s := min(filter(None, ends_s), default=0) - self._start_s) > 0:
                progress.total, progress.bar_format = length_s, _PROGRESS
        return progress


def _first_ns(recording: Recording) -> int:
    """The time of the first event that is not a stray or, without events, of the first frame."""
    for now_ns, item in with_stream_time(recording):
        if isinstance(item, Events) and is_near(end_ns(item), now_ns):
            return start_ns(item)
    return next((item.t_ns for item in recording if isinstance(item, Frame)), 0)
