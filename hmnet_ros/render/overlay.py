"""Draws detections over the latest frame and events."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from hmnet_ros.events import MS, Events, Frame
from hmnet_ros.inference import Detections

_TRAIL_NS = 20 * MS
_KEPT_NS = 200 * MS
_STALE_FRAME_NS = 500 * MS
_LEAST_WIDTH = 600
_POLARITY_COLOURS = np.array([(70, 130, 255), (255, 95, 80)], np.uint8)
_CLASS_COLOURS = ((80, 240, 120), (255, 215, 60), (230, 120, 255), (70, 230, 235))
_FONT = cv2.FONT_HERSHEY_SIMPLEX


class Overlay:
    """Remembers the last moments of a stream. One thread may observe while another draws."""

    def __init__(self, classes: Sequence[str]) -> None:
        self._classes = classes
        self._events: deque[Events] = deque(maxlen=2000)
        self._frames: deque[Frame] = deque(maxlen=8)

    def observe(self, item: Events | Frame) -> None:
        if isinstance(item, Frame):
            self._frames.append(item)
        elif len(item):
            self._events.append(item)
            while abs(int(item.t_ns[-1]) - int(self._events[0].t_ns[-1])) > _KEPT_NS:
                self._events.popleft()

    def draw(self, result: Detections, width: int, height: int) -> NDArray[np.uint8]:
        """An RGB picture of the result's instant. Small sensors are enlarged by a whole factor."""
        picture = np.full((height, width, 3), 24, np.uint8)
        frames = [f for f in self._frames.copy() if 0 <= result.t_ns - f.t_ns < _STALE_FRAME_NS]
        if frames:
            picture[:] = np.atleast_3d(cv2.resize(frames[-1].pixels, (width, height)))
        for events in self._events.copy():
            if events.t_ns[-1] >= result.t_ns - _TRAIL_NS:
                age_ns = result.t_ns - events.t_ns
                shown = events[(age_ns > 0) & (age_ns <= _TRAIL_NS)].inside(width, height)
                behind = picture[shown.y, shown.x]
                picture[shown.y, shown.x] = behind // 4 + _POLARITY_COLOURS[shown.p] // 4 * 3

        zoom = min(-(-_LEAST_WIDTH // width), 4)
        large = cv2.resize(picture, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_NEAREST)
        corners = (result.boxes * zoom).round().astype(int).tolist()
        for (x1, y1, x2, y2), score, class_id in zip(
            corners, result.scores, result.class_ids, strict=True
        ):
            colour = _CLASS_COLOURS[class_id % len(_CLASS_COLOURS)]
            text = f"{self._classes[class_id]} {score:.2f}"
            (text_width, _), _ = cv2.getTextSize(text, _FONT, 0.4, 1)
            top = max(y1 - 14, 0)
            cv2.rectangle(large, (x1, y1), (x2, y2), colour, 2)
            cv2.rectangle(large, (x1 - 1, top), (x1 + text_width + 3, top + 14), colour, -1)
            cv2.putText(large, text, (x1 + 1, top + 11), _FONT, 0.4, (0, 0, 0), 1, cv2.LINE_AA)
        return np.asarray(large, np.uint8)
