"""Paints each kind of result, with its legend, onto an RGB picture."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from hmnet_ros.inference import Depth, Detections, Segmentation, Track
from hmnet_ros.models.ceutrack import TrackerSpec
from hmnet_ros.models.hmnet import ModelSpec
from hmnet_ros.render.text import TAG_HEIGHT, Colour, RgbImage, paste, tag

Mask = NDArray[np.bool_]
Spec = ModelSpec | TrackerSpec

BOX_COLOURS = ((80, 240, 120), (255, 215, 60), (230, 120, 255), (70, 230, 235))
# Cityscapes' colours for DSEC-Semantic's classes, repeated for any further ones.
LABEL_COLOURS = np.resize(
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
_TAG_ROWS = 2
"""How many rows above and below its box are tried for a tag."""


def _legend(picture: RgbImage, entries: Iterable[tuple[str, Colour]]) -> None:
    x = y = 0
    for text, colour in entries:
        piece = tag(colour, text)
        if x and x + piece.shape[1] > picture.shape[1]:
            x, y = 0, y + TAG_HEIGHT
        paste(picture, piece, x, y)
        x += piece.shape[1]


def _tint(picture: RgbImage, colours: RgbImage) -> None:
    colours = cv2.resize(colours, picture.shape[1::-1], interpolation=cv2.INTER_NEAREST)
    cv2.addWeighted(colours, _OPACITY, picture, 1 - _OPACITY, 0, dst=picture)


def _boxes(picture: RgbImage, boxes: Sequence[tuple[NDArray[Any], Colour, str, str]]) -> None:
    """Each box has a colour, a name and a remark. A tag that finds no free place is left out."""
    corners = [box.round().astype(int).clip(0).tolist() for box, *_ in boxes]
    objects, tags = np.zeros((2, *picture.shape[:2]), bool)
    for (x1, y1, x2, y2), (_, colour, *_) in zip(corners, boxes, strict=True):
        cv2.rectangle(picture, (x1, y1), (x2, y2), colour, 2)
        objects[y1:y2, x1:x2] = True
    placed = []
    for (x1, y1, _, y2), (_, colour, *texts) in zip(corners, boxes, strict=True):
        piece = tag(colour, *texts)
        x = max(min(x1 - 1, picture.shape[1] - piece.shape[1]), 0)
        columns = np.s_[:, x : x + piece.shape[1]]
        if (y := _take_row(tags[columns], objects[columns], y1, y2)) is not None:
            cv2.line(picture, (x1, y1), (x1, y), colour)
            placed.append((piece, x, y))
    for piece, x, y in placed:
        paste(picture, piece, x, y)


def _take_row(tags: Mask, objects: Mask, top: int, bottom: int) -> int | None:
    """The nearest row for a tag that covers no other, and if possible no object either."""
    offsets = range(0, _TAG_ROWS * TAG_HEIGHT, TAG_HEIGHT)
    rows = [y for dy in offsets for y in (top - TAG_HEIGHT - dy, bottom + dy)] + [top]
    free = [y for y in rows if 0 <= y <= len(tags) - TAG_HEIGHT and not tags[y:][:TAG_HEIGHT].any()]
    y = min(free, key=lambda y: bool(objects[y:][:TAG_HEIGHT].any()), default=None)
    if y is not None:
        tags[y:][:TAG_HEIGHT] = True
    return y


def box_colour(class_id: int) -> Colour:
    return BOX_COLOURS[class_id % len(BOX_COLOURS)]


def _paint_boxes(picture: RgbImage, result: Detections, spec: ModelSpec, zoom: int) -> None:
    """The oldest object chooses its tag's place first, so that tags do not swap places."""
    rows = zip(result.track_ids, result.boxes, result.scores, result.class_ids, strict=True)
    boxes = [
        (box * zoom, box_colour(class_id), spec.classes[class_id], f"#{track_id} {score:.2f}")
        for track_id, box, score, class_id in sorted(rows, key=lambda row: row[0])
    ]
    _boxes(picture, boxes)


def _paint_track(picture: RgbImage, result: Track, _spec: TrackerSpec, zoom: int) -> None:
    if result.state == "tracking":
        _boxes(picture, [(result.box * zoom, BOX_COLOURS[3], "target", f"{result.score:.2f}")])
    else:
        _legend(picture, [("target lost" if result.lost else "no target", BOX_COLOURS[1])])


def _paint_labels(picture: RgbImage, result: Segmentation, spec: ModelSpec, _zoom: int) -> None:
    _tint(picture, LABEL_COLOURS.take(result.labels, axis=0))
    _legend(picture, zip(spec.classes, LABEL_COLOURS.tolist(), strict=False))


def depth_colours(share: NDArray[Any]) -> RgbImage:
    """From red at 0, which is the nearest, to blue at 1."""
    return _DEPTH_COLOURS.take((share.clip(0, 1) * 255).astype(np.uint8), axis=0)


def _paint_depth(picture: RgbImage, result: Depth, spec: ModelSpec, _zoom: int) -> None:
    """Colour by log depth, over the model's range. Without metres, the legend names none."""
    if result.depth_m is None:
        _tint(picture, depth_colours(result.relative))
        near, far = depth_colours(np.array([0.1, 0.9])).tolist()
        remark = "relative depth: metres need the focal length"
        _legend(picture, [("near", near), ("far", far), (remark, (0, 0, 0))])
        return
    near_m, far_m = spec.depth_range_m

    def colours(depth_m: NDArray[Any]) -> RgbImage:
        return depth_colours(np.log(depth_m / near_m) / np.float32(np.log(far_m / near_m)))

    _tint(picture, colours(result.depth_m))
    ticks = np.array([tick for tick in _DEPTH_TICKS_M if near_m <= tick <= far_m])
    _legend(picture, zip((f"{tick} m" for tick in ticks), colours(ticks).tolist(), strict=True))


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
