"""Draws results over the latest frame and events."""

from __future__ import annotations

from collections import deque

import cv2
import numpy as np
from numpy.typing import NDArray

from hmnet_ros.events import MS, Events, Frame
from hmnet_ros.inference import Result
from hmnet_ros.render.painters import PAINTERS, Spec
from hmnet_ros.render.text import RgbImage

POLARITY_COLOURS = np.array([(70, 130, 255), (255, 95, 80)], np.uint8)
_TRAIL_NS = 20 * MS
_KEPT_NS = 200 * MS
_STALE_FRAME_NS = 500 * MS
_MIN_WIDTH = 600
_OUTLINE = (255, 255, 255)
_OPACITY_OVER_FRAME = 0.3
"""Events only tint a frame, as they are densest on the very objects that the user looks for."""


class Overlay:
    """Keeps a stream's latest events and frames. One thread may observe while another draws."""

    def __init__(self, covered: NDArray[np.bool_] | None = None) -> None:
        self.covered = covered
        """The pixels that a separate camera's aligned frames cover. They get an outline."""
        self._events: deque[Events] = deque(maxlen=2000)
        self._frames: deque[Frame] = deque(maxlen=8)

    def observe(self, item: Events | Frame) -> None:
        if isinstance(item, Frame):
            self._frames.append(item)
        elif len(item):
            self._events.append(item)
            while abs(int(item.t_ns[-1]) - int(self._events[0].t_ns[-1])) > _KEPT_NS:
                self._events.popleft()

    def scene(self, t_ns: int, sensor: tuple[int, int], events_over_frame: bool = True) -> RgbImage:
        """The latest frame and events at this time, in RGB. Without a frame, the ground is dark."""
        picture: RgbImage
        frames = [f for f in self._frames.copy() if 0 <= t_ns - f.t_ns < _STALE_FRAME_NS]
        if frames:
            picture = cv2.resize(frames[-1].pixels, sensor)
            picture = cv2.cvtColor(picture, cv2.COLOR_GRAY2RGB) if picture.ndim == 2 else picture
        else:
            picture = np.full((*sensor[::-1], 3), 24, np.uint8)
        if events_over_frame or not frames:
            self._paint_events(picture, t_ns, _OPACITY_OVER_FRAME if frames else 1)
        return picture

    def _paint_events(self, picture: RgbImage, t_ns: int, opacity: float) -> None:
        colours = picture.copy()  # so that a pixel is tinted once, however often it fired
        for events in self._events.copy():
            if events.t_ns[-1] >= t_ns - _TRAIL_NS:
                recent = events[(t_ns - _TRAIL_NS <= events.t_ns) & (events.t_ns < t_ns)]
                recent = recent.inside(*picture.shape[1::-1])
                colours[recent.y, recent.x] = POLARITY_COLOURS.take(recent.p, 0, mode="clip")
        cv2.addWeighted(colours, opacity, picture, 1 - opacity, 0, dst=picture)

    def draw(self, result: Result, spec: Spec, sensor: tuple[int, int]) -> NDArray[np.uint8]:
        """An RGB picture of the result's instant. Small sensors are enlarged by a whole factor."""
        painter, covered = PAINTERS[spec.task], self.covered
        # Events that lie on the frame's edges show that the two cameras are aligned.
        picture = self.scene(result.t_ns, sensor, painter.shows_events or covered is not None)
        if covered is not None and not covered.all():
            outline, _ = cv2.findContours(
                covered.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
            )
            cv2.drawContours(picture, outline, -1, _OUTLINE)
        zoom = min(-(-_MIN_WIDTH // sensor[0]), 4)
        large = cv2.resize(picture, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_NEAREST)
        painter.paint(large, result, spec, zoom)
        return np.asarray(large, np.uint8)
