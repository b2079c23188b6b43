"""Runs an HMNet on an ordinary picture, by turning the picture into a short stream."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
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
from hmnet_ros.inference.perceiver import Perception
from hmnet_ros.simulation.collage import Collage, Layer, Motion
from hmnet_ros.simulation.filming import film

_DURATION_NS, _FRAME_NS = 200 * MS, 40 * MS
_MAX_SPEED_PX_S = 200
_GAMMA = 1.5


def perceive_picture(
    perceiver: Perceiver, pixels: NDArray[np.uint8], focal_px: float = 0.0
) -> list[Perception]:
    """Each head's result in an RGB picture's own pixels. A model without frames sees it move."""
    results = islice(results_by_case(perceiver, pixels, 0, focal_px), len(perceiver.active_tasks))
    return [result for _, result in results]


def results_by_case(
    perceiver: Perceiver, pixels: NDArray[np.uint8], seed: int, focal_px: float = 0.0
) -> Iterator[tuple[str, Any]]:
    """Each head's result for each way to show a picture: "still", "moving" and "events alone".

    A model without frames has only the last. The motion ends with the picture in its own place,
    so the results are in the picture's pixels in every case. So is ``focal_px``, if it is known.
    """
    scale, size = scale_to_sensor(pixels, perceiver.sensor), (pixels.shape[1], pixels.shape[0])
    perceiver.configure(focal_px=focal_px * scale or None)
    grey = _fitted(pixels, scale, perceiver.sensor)
    for case, items in _streams(grey, Rng(seed), perceiver.spec.uses_frames):
        for result in _last_results(perceiver, items):
            yield case, _IN_PICTURE[result.task](result, scale, size)


def _boxes_in_picture(result: Detections, scale: float, size: tuple[int, int]) -> Detections:
    boxes = np.minimum(result.boxes / scale, size * 2)
    return select_detections(replace(result, boxes=boxes), (boxes[:, 2:] > boxes[:, :2]).all(1))


def _maps_in_picture(result: Any, scale: float, size: tuple[int, int]) -> Any:
    width, height = _scaled(size, scale)
    maps = {
        name: cv2.resize(values[:height, :width], size, interpolation=cv2.INTER_NEAREST_EXACT)
        for name, values in vars(result).items()
        if isinstance(values, np.ndarray)
    }
    return replace(result, **maps)


_IN_PICTURE: dict[str, Callable[[Any, float, tuple[int, int]], Perception]] = {
    "detection": _boxes_in_picture,
    "segmentation": _maps_in_picture,
    "depth": _maps_in_picture,
}


def scale_to_sensor(pixels: NDArray[np.uint8], sensor: tuple[int, int]) -> float:
    """The factor by which a picture just fits on the sensor."""
    return min(sensor[0] / pixels.shape[1], sensor[1] / pixels.shape[0])


def _scaled(size: Iterable[int], scale: float) -> list[int]:
    return [max(1, round(side * scale)) for side in size]


def _fitted(pixels: NDArray[np.uint8], scale: float, sensor: tuple[int, int]) -> NDArray[Any]:
    """The picture in grey, scaled into the sensor's top left corner."""
    width, height = _scaled(pixels.shape[1::-1], scale)
    grey = cv2.resize(
        cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), (width, height), None, 0, 0, cv2.INTER_AREA
    )
    return np.pad(grey, ((0, sensor[1] - height), (0, sensor[0] - width)), "mean")


def _streams(
    grey: NDArray[np.uint8], rng: Rng, frames: bool
) -> Iterator[tuple[str, Iterable[Events | Frame]]]:
    if frames:
        yield "still", _still_stream(grey)
    moving = [*_moving_stream(grey, rng)]
    if frames:
        yield "moving", moving
    yield "events alone", (item for item in moving if isinstance(item, Events))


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


def _last_results(perceiver: Perceiver, items: Iterable[Events | Frame]) -> list[Perception]:
    perceiver.reset(start_ns=0)
    perceiver.configure(output_filter=lambda t_ns: t_ns == _DURATION_NS)
    results = [result for item in items for result in perceiver.feed(item)] + perceiver.flush()
    if not results:
        raise ModelError("the model gave no result for a picture")
    return results
