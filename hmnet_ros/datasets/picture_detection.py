"""Runs an HMNet detector on an ordinary picture, by turning the picture into a short stream."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from hmnet_ros.common.rng import Rng
from hmnet_ros.datasets.labels import select_detections
from hmnet_ros.errors import ModelError
from hmnet_ros.events import MS, SECOND, STEP_NS, Events, Frame
from hmnet_ros.events.synchronizer import in_time_order
from hmnet_ros.inference import Detections, Perceiver
from hmnet_ros.simulation.collage import Collage, Layer, Motion
from hmnet_ros.simulation.filming import film

_DURATION_NS, _FRAME_NS = 200 * MS, 40 * MS
_MAX_SPEED_PX_S = 200
_GAMMA = 1.5


def detect_in_picture(perceiver: Perceiver, pixels: NDArray[np.uint8]) -> Detections:
    """Boxes in an RGB picture's own pixels. A model without frames sees it in motion."""
    return next(results_by_case(perceiver, pixels, seed=0))[1]


def results_by_case(
    perceiver: Perceiver, pixels: NDArray[np.uint8], seed: int
) -> Iterator[tuple[str, Detections]]:
    """The detections for each way to show a picture: "still", "moving" and "events alone".

    A model without frames has only the last. The motion ends with the picture in its own place,
    so the boxes are in the picture's pixels in every case.
    """
    grey, scale = _fitted(pixels, perceiver.sensor)

    def found(items: Iterable[Events | Frame]) -> Detections:
        result = _last_result(perceiver, items)
        boxes = np.minimum(result.boxes / scale, pixels.shape[1::-1] * 2)
        return select_detections(replace(result, boxes=boxes), (boxes[:, 2:] > boxes[:, :2]).all(1))

    if perceiver.spec.uses_frames:
        yield "still", found(_still_stream(grey))
    moving = [*_moving_stream(grey, Rng(seed))]
    if perceiver.spec.uses_frames:
        yield "moving", found(moving)
    yield "events alone", found(item for item in moving if isinstance(item, Events))


def scale_to_sensor(pixels: NDArray[np.uint8], sensor: tuple[int, int]) -> float:
    """The factor by which a picture just fits on the sensor."""
    return min(sensor[0] / pixels.shape[1], sensor[1] / pixels.shape[0])


def _fitted(pixels: NDArray[np.uint8], sensor: tuple[int, int]) -> tuple[NDArray[Any], float]:
    """The picture in grey, scaled into the sensor's top left corner, and its scale."""
    scale = scale_to_sensor(pixels, sensor)
    width, height = (max(1, round(side * scale)) for side in pixels.shape[1::-1])
    grey = cv2.resize(
        cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), (width, height), None, 0, 0, cv2.INTER_AREA
    )
    return np.pad(grey, ((0, sensor[1] - height), (0, sensor[0] - width)), "mean"), scale


def _still_stream(grey: NDArray[np.uint8]) -> Iterator[Events | Frame]:
    """Repeated frames, with one event in each step, because only events close a window."""
    t_ns = np.arange(0, _DURATION_NS, STEP_NS)
    corner = np.zeros(len(t_ns), np.uint16)
    frames = [Frame(t, grey) for t in range(0, _DURATION_NS, _FRAME_NS)]
    events = Events(t_ns, corner, corner, corner.astype(np.uint8))
    return in_time_order([*frames, events])


def _moving_stream(grey: NDArray[np.uint8], rng: Rng) -> Iterator[Events | Frame]:
    size, none = (grey.shape[1], grey.shape[0]), np.empty(0)
    light, middle = ((grey / 255) ** _GAMMA).astype(np.float32), (size[0] / 2, size[1] / 2)
    objects = none.reshape(0, 4), none.astype(np.int64), none
    layer = Layer(light, None, *objects, middle, middle, Motion.draw(rng, _MAX_SPEED_PX_S))
    samples = film(Collage([layer], size, _DURATION_NS / SECOND), rng, STEP_NS)
    for sample in islice(samples, _DURATION_NS // STEP_NS + 1):
        yield sample.events
        if sample.t_ns % _FRAME_NS == 0:
            yield Frame(
                sample.t_ns, (255 * sample.brightness ** (1 / _GAMMA)).round().astype(np.uint8)
            )
    last = np.zeros(1, np.uint16)  # closes the last window even if the picture has no contrast
    yield Events(np.array([_DURATION_NS - 1]), last, last, last.astype(np.uint8))


def _last_result(perceiver: Perceiver, items: Iterable[Events | Frame]) -> Detections:
    perceiver.reset(start_ns=0)
    perceiver.configure(output_filter=lambda t_ns: t_ns == _DURATION_NS)
    results = [result for item in items for result in perceiver.feed(item)] + perceiver.flush()
    if not results:
        raise ModelError("the model gave no result for a picture")
    assert isinstance(results[-1], Detections)
    return results[-1]
