"""Runs a tracker through a labelled video, by the benchmarks' protocol."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from itertools import islice
from typing import Any, Protocol

import cv2
import numpy as np
from numpy.typing import NDArray

from hmnet_ros.datasets.tracking import TrackingVideo
from hmnet_ros.errors import SettingError
from hmnet_ros.events import Events, Frame
from hmnet_ros.inference import Track, Tracker


class SingleObjectTracker(Protocol):
    def start(self, frame: Frame, events: Events, box: Any) -> object: ...
    def update(self, frame: Frame, events: Events) -> Track: ...


TrackerFactory = Callable[[int, int], SingleObjectTracker]
"""Gives a tracker for a sensor's width and height."""


def ceutrack_factory(model: str, device: str, threads: int | None = None) -> TrackerFactory:
    """Trackers that never give a target up, as the benchmarks want a box for every frame."""
    return lru_cache(1)(
        lambda w, h: Tracker(model, w, h, device=device, threads=threads, score_threshold=0)
    )


class Csrt:
    """OpenCV's CSRT, which sees only the frames."""

    def __init__(self, *_: int) -> None:
        if not hasattr(cv2, "TrackerCSRT"):
            raise SettingError("CSRT needs opencv-contrib-python-headless instead of plain OpenCV")

    def start(self, frame: Frame, events: Events, box: Any) -> None:
        self._box, self._tracker = np.array(box, float), cv2.TrackerCSRT.create()  # type: ignore[attr-defined]
        x1, y1, x2, y2 = self._box.round().astype(int).tolist()
        self._tracker.init(frame.pixels, (x1, y1, x2 - x1, y2 - y1))

    def update(self, frame: Frame, events: Events) -> Track:
        found, (x, y, width, height) = self._tracker.update(frame.pixels)
        if found:
            self._box = np.array([x, y, x + width, y + height], float)
        return Track(frame.t_ns, self._box, float(found), "tracking" if found else "lost", 1)


def run_video(
    make: TrackerFactory, video: TrackingVideo, with_events: bool = True
) -> NDArray[np.float64]:
    """A box (x, y, width, height) for each frame.

    The tracker starts on the first usable label. Up to that frame, the result is the label.
    """
    results, tracker = video.boxes.copy(), None
    for i, (frame, events) in enumerate(islice(video.frames(), len(results))):
        seen = events if with_events else events[:0]
        if tracker is not None:
            box = tracker.update(frame, seen).box
            results[i] = *box[:2], *(box[2:] - box[:2])
        elif min(results[i, 2:]) >= 1:
            tracker = make(*frame.pixels.shape[1::-1])
            tracker.start(frame, seen, (*results[i, :2], *(results[i, :2] + results[i, 2:])))
    return results
