"""Simulates the events of an ordinary video."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from hmnet_ros.common.rng import Rng
from hmnet_ros.errors import RecordingError
from hmnet_ros.events import SECOND, STEP_NS, Events, Frame
from hmnet_ros.simulation.sensor import EventSimulator, Noise, SensorParams

_LINEAR = ((np.arange(256) / 255) ** 2.2).astype(np.float32)
_SENSOR_PARAMS = SensorParams(threshold=0.3, dark_level=0.03)


def simulate_video(path: Path, sensor: tuple[int, int], rng: Rng) -> Iterator[Events | Frame]:
    """Grey frames and events from time 0 on, with the video cropped and scaled to the sensor.

    An image is interpolated by optical flow every 5 ms. Without that, events would come in bursts
    at the video's frame rate.
    """
    capture = cv2.VideoCapture(str(path.absolute()))
    rate, pictures = capture.get(cv2.CAP_PROP_FPS), _pictures(capture, sensor)
    first = next(pictures, None)
    if first is None or not rate > 0:
        raise RecordingError(f"{path} is missing, or not a video that OpenCV can read")
    simulator = EventSimulator(
        _light(first), _SENSOR_PARAMS, np.random.default_rng(rng.child_seed())
    )
    noise, now_ns = Noise(rng, _light(first)), 0
    flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    places = np.dstack(np.meshgrid(*(np.arange(side, dtype=np.float32) for side in sensor)))

    def moved(light: NDArray[Any], by: NDArray[Any]) -> NDArray[Any]:
        to = places + by
        return cv2.remap(
            light, to[..., 0], to[..., 1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
        )

    for number, (before, after) in enumerate(pairwise(chain([first], pictures))):
        forth, back = (flow.calc(a, b, np.empty(0)) for a, b in ((before, after), (after, before)))
        lights = _light(before), _light(after)
        steps = max(1, round(SECOND / rate / STEP_NS))
        for share in (np.arange(1, steps + 1) / steps).tolist():
            # The flow at that instant, to either side, after Jiang et al., 2018.
            rest = 1 - share
            early = moved(lights[0], share * (share * back - rest * forth))
            late = moved(lights[1], rest * (rest * forth - share * back))
            then_ns, now_ns = now_ns, round((number + share) / rate * 1e6) * 1000
            events = simulator.advance(rest * early + share * late, now_ns)
            yield noise.add_to(events, then_ns, now_ns)
        yield Frame(now_ns, after)


def _light(picture: NDArray[np.uint8]) -> NDArray[np.float32]:
    return _SENSOR_PARAMS.focus(_LINEAR[picture])


def _pictures(capture: cv2.VideoCapture, sensor: tuple[int, int]) -> Iterator[NDArray[Any]]:
    while (picture := capture.read()[1]) is not None:
        height, width, _ = picture.shape
        scale = min(width / sensor[0], height / sensor[1])
        x, y = (
            round((side - part * scale) / 2)
            for side, part in zip((width, height), sensor, strict=True)
        )
        middle = cv2.cvtColor(picture[y : height - y, x : width - x], cv2.COLOR_BGR2GRAY)
        yield cv2.resize(middle, sensor, interpolation=cv2.INTER_AREA)
