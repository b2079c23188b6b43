"""Draws results over the latest frame and events."""

from __future__ import annotations

from collections import deque

import cv2
import numpy as np
from numpy.typing import NDArray

from hmnet_ros.common.jit import kernel
from hmnet_ros.events import MS, Events, Frame
from hmnet_ros.inference import Result
from hmnet_ros.models.ceutrack import TrackerSpec
from hmnet_ros.models.hmnet import ModelSpec
from hmnet_ros.render.painters import PAINTERS, RgbImage

Column = NDArray[np.integer]

_TRAIL_NS = 20 * MS
_KEPT_NS = 200 * MS
_STALE_FRAME_NS = 500 * MS
_MIN_WIDTH = 600
_POLARITY_COLOURS = np.array([(70, 130, 255), (255, 95, 80)], np.uint8)


@kernel
def _paint_events(
    picture: RgbImage, now_ns: int, t_ns: Column, x: Column, y: Column, p: Column
) -> None:
    height, width, _ = picture.shape
    for i in range(len(t_ns)):
        if 0 < now_ns - t_ns[i] <= _TRAIL_NS and x[i] < width and y[i] < height:
            for channel in range(3):
                colour = _POLARITY_COLOURS[min(p[i], 1), channel]
                picture[y[i], x[i], channel] = picture[y[i], x[i], channel] // 4 + colour // 4 * 3


class Overlay:
    """Keeps a stream's latest events and frames. One thread may observe while another draws."""

    def __init__(self) -> None:
        self._events: deque[Events] = deque(maxlen=2000)
        self._frames: deque[Frame] = deque(maxlen=8)
        none = Events.allocate()  # compiled now, and not in the middle of a stream
        _paint_events(np.empty((1, 1, 3), np.uint8), 0, none.t_ns, none.x, none.y, none.p)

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
        for events in self._events.copy() if events_over_frame or not frames else ():
            if events.t_ns[-1] >= t_ns - _TRAIL_NS:
                _paint_events(picture, t_ns, events.t_ns, events.x, events.y, events.p)
        return picture

    def draw(
        self, result: Result, spec: ModelSpec | TrackerSpec, sensor: tuple[int, int]
    ) -> NDArray[np.uint8]:
        """An RGB picture of the result's instant. Small sensors are enlarged by a whole factor."""
        painter = PAINTERS[spec.task]
        picture = self.scene(result.t_ns, sensor, painter.shows_events)
        zoom = min(-(-_MIN_WIDTH // sensor[0]), 4)
        large = cv2.resize(picture, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_NEAREST)
        painter.paint(large, result, spec, zoom)
        return np.asarray(large, np.uint8)
