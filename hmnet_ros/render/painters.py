"""Paints each kind of result, with its legend, onto an RGB picture."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from hmnet_ros.inference import Depth, Detections, Segmentation, Track
from hmnet_ros.models.ceutrack import TrackerSpec
from hmnet_ros.models.hmnet import ModelSpec

RgbImage = NDArray[Any]
Colour = Sequence[int]
Spec = ModelSpec | TrackerSpec

BOX_COLOURS = ((80, 240, 120), (255, 215, 60), (230, 120, 255), (70, 230, 235))
# Cityscapes' colours for DSEC-Semantic's classes, repeated for any further ones.
_LABEL_COLOURS = np.resize(
    np.array(
        [
            (70, 130, 180), (110, 110, 110), (190, 153, 153), (220, 20, 60), (200, 200, 200),
            (128, 64, 128), (244, 35, 232), (107, 142, 35), (0, 60, 230), (102, 102, 156),
            (220, 220, 0),
        ],
        np.uint8,
    ),
    (256, 3),
)  # fmt: skip
_DEPTH_COLOURS = cv2.applyColorMap(np.arange(256, dtype=np.uint8), cv2.COLORMAP_TURBO)[
    ::-1, 0, ::-1
]
_DEPTH_TICKS_M = (1, 2, 5, 10, 20, 50, 100, 200, 500)
_OPACITY = 0.65
_FONT, _FONT_SCALE, _TAG_HEIGHT = cv2.FONT_HERSHEY_SIMPLEX, 0.4, 15


def _tag_width(text: str) -> int:
    return cv2.getTextSize(text, _FONT, _FONT_SCALE, 1)[0][0] + 6


def _tag(picture: RgbImage, text: str, x: int, y: int, colour: Colour) -> None:
    ink = (0, 0, 0) if np.dot(colour, (0.3, 0.6, 0.1)) > 125 else (255, 255, 255)
    cv2.rectangle(picture, (x, y), (x + _tag_width(text) - 1, y + _TAG_HEIGHT - 1), colour, -1)
    cv2.putText(picture, text, (x + 3, y + 11), _FONT, _FONT_SCALE, ink, 1, cv2.LINE_AA)


def _legend(picture: RgbImage, entries: Sequence[tuple[str, Colour]]) -> None:
    x = y = 0
    for text, colour in entries:
        if x + _tag_width(text) > picture.shape[1]:
            x, y = 0, y + _TAG_HEIGHT
        _tag(picture, text, x, y, colour)
        x += _tag_width(text)


def _tint(picture: RgbImage, colours: RgbImage) -> None:
    colours = cv2.resize(colours, picture.shape[1::-1], interpolation=cv2.INTER_NEAREST)
    cv2.addWeighted(colours, _OPACITY, picture, 1 - _OPACITY, 0, dst=picture)


def _box(picture: RgbImage, box: NDArray[Any], text: str, colour: Colour) -> None:
    x1, y1, x2, y2 = box.round().astype(int).tolist()
    cv2.rectangle(picture, (x1, y1), (x2, y2), colour, 2)
    _tag(picture, text, x1 - 1, max(y1 - _TAG_HEIGHT, 0), colour)


def _paint_boxes(picture: RgbImage, result: Detections, spec: ModelSpec, zoom: int) -> None:
    rows = zip(result.boxes, result.scores, result.class_ids, result.track_ids, strict=True)
    for box, score, class_id, track_id in rows:
        colour = BOX_COLOURS[class_id % len(BOX_COLOURS)]
        _box(picture, box * zoom, f"{spec.classes[class_id]} #{track_id} {score:.2f}", colour)


def _paint_track(picture: RgbImage, result: Track, _spec: TrackerSpec, zoom: int) -> None:
    if result.state == "tracking":
        _box(picture, result.box * zoom, f"target {result.score:.2f}", BOX_COLOURS[3])
    else:
        _legend(picture, [("target lost" if result.lost else "no target", BOX_COLOURS[1])])


def _paint_labels(picture: RgbImage, result: Segmentation, spec: ModelSpec, _zoom: int) -> None:
    _tint(picture, _LABEL_COLOURS.take(result.labels, axis=0))
    _legend(picture, list(zip(spec.classes, _LABEL_COLOURS.tolist(), strict=False)))


def _paint_depth(picture: RgbImage, result: Depth, spec: ModelSpec, _zoom: int) -> None:
    """Colour by log depth, from red at the model's nearest to blue at its farthest."""
    range_m = spec.depth_range_m

    def colours(depth_m: Any) -> RgbImage:
        share = np.log(depth_m / range_m[0]) / np.float32(np.log(range_m[1] / range_m[0]))
        return _DEPTH_COLOURS.take((share.clip(0, 1) * 255).astype(np.uint8), axis=0)

    _tint(picture, colours(result.depth_m))
    ticks = np.array([tick for tick in _DEPTH_TICKS_M if range_m[0] <= tick <= range_m[1]])
    _legend(
        picture, list(zip((f"{tick} m" for tick in ticks), colours(ticks).tolist(), strict=True))
    )


class Painter(NamedTuple):
    paint: Callable[[RgbImage, Any, Any, int], None]
    """Takes the picture, the result, the model's spec, and the picture's scale over the sensor."""
    shows_events: bool
    """Whether events are drawn over a frame. Under a tinted map they would hide the frame."""


PAINTERS = {
    "detection": Painter(_paint_boxes, shows_events=True),
    "segmentation": Painter(_paint_labels, shows_events=False),
    "depth": Painter(_paint_depth, shows_events=False),
    "tracking": Painter(_paint_track, shows_events=True),
}
