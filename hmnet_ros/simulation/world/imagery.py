"""Textures and cut-outs from a folder of photographs with COCO annotations."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from hmnet_ros.errors import SettingError, reraise
from hmnet_ros.recordings.coco import ANNOTATIONS, CocoBox, read_coco, unpack
from hmnet_ros.simulation.world.patterns import SIDE, Image

_SYNONYMS = {"person": "pedestrian"}
_ASPECTS = {"car": (0.9, 3.6), "pedestrian": (0.2, 0.6)}
"""Width over height of the boxes that are likely to show a whole, upright object."""
_MIN_SIZE_PX = 36
_SQUASHED_BY = 1.4
"""Square photographs were nearly always squashed from 4:3 or 3:2."""


class PhotoTexture(NamedTuple):
    """A whole photograph (``kind`` "photo"), or a "car" or "pedestrian" cut out with a mask."""

    kind: str
    grey: Image
    mask: Image | None = None
    aspect: float = 1.0


class _Box(NamedTuple):
    name: str
    category: int
    rows: slice
    columns: slice


def read_imagery(folder: Path, split: str) -> list[PhotoTexture]:
    """The textures of one split, from each ``annotations.json`` in the folder or its tar files.

    Raises:
        SettingError: If the split has no photographs, or one cannot be read.
        RecordingError: If an archive or a COCO file is damaged.
    """
    failure = f"cannot read the imagery in {folder}"
    with (
        tempfile.TemporaryDirectory() as unpacked,
        reraise(SettingError, failure, OSError, ValueError, TypeError),
    ):
        for archive in sorted(folder.glob("*.tar")):
            unpack(archive, Path(unpacked))
        files = [
            path for top in (folder, Path(unpacked)) for path in sorted(top.rglob(ANNOTATIONS))
        ]
        textures = [texture for path in files for texture in _read_source(path, split)]
    if not textures:
        raise SettingError(f"{folder} holds no '{split}' photographs with a COCO {ANNOTATIONS}")
    return textures


def _read_source(path: Path, split: str) -> Iterator[PhotoTexture]:
    categories, images, _ = read_coco(path)
    for image in images:
        if (image.split or "train") == split:
            boxes = [_in_pixels(box, categories[box.category_id]) for box in image.boxes]
            grey = _read_grey(path.parent / image.file_name)
            classes = _read_grey(path.parent / image.mask) if image.mask else None
            yield from _cut_outs(grey, classes, boxes)
            yield _texture(grey, boxes, turns=1 + image.id % 3)


def _in_pixels(box: CocoBox, name: str) -> _Box:
    x, y, width, height = (max(0, round(value)) for value in box.bbox)
    name = "crowd" if box.crowd else _SYNONYMS.get(name, name)
    return _Box(name, box.category_id, slice(y, y + height), slice(x, x + width))


def _read_grey(path: Path) -> Image:
    image = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_GRAYSCALE)
    if image is None:
        raise ValueError(f"{path.name} is not an image")
    return image


def _texture(grey: Image, boxes: list[_Box], turns: int) -> PhotoTexture:
    """Blur the labelled objects away, and turn the image so that no other one stays upright."""
    cleaned, blurred = grey.copy(), cv2.blur(grey, (61, 61))
    for box in boxes:
        cleaned[box.rows, box.columns] = blurred[box.rows, box.columns]
    return PhotoTexture("photo", _square(np.rot90(cleaned, turns)) / 255)


def _cut_outs(grey: Image, classes: Image | None, boxes: list[_Box]) -> Iterator[PhotoTexture]:
    height, width = grey.shape
    crowding = np.zeros(grey.shape, np.int32)
    for box in boxes:
        crowding[box.rows, box.columns] += 1
    for name, category, rows, columns in boxes:
        crop = grey[rows, columns]
        whole = min(rows.start, columns.start, height - rows.stop, width - columns.stop) > 1
        if name not in _ASPECTS or not whole or max(crop.shape) < _MIN_SIZE_PX or not crop.size:
            continue
        aspect = crop.shape[1] / crop.shape[0] * (_SQUASHED_BY if width == height else 1)
        low, high = _ASPECTS[name]
        if low < aspect < high and (crowding[rows, columns] > 1).mean() < 0.3:
            mask = _hull() if classes is None else _square(classes[rows, columns] == category)
            if mask.mean() > 0.35 and (classes is not None or name == "car"):
                yield PhotoTexture(name, _square(crop) / 255, mask, aspect)


def _hull() -> Image:
    """A car that has no mask is cut to the outline that cars have from most sides."""
    corners = [(0, 50), (10, 25), (28, 0), (72, 0), (90, 25), (100, 50), (100, 85), (90, 100)]
    outline = np.array([*corners, (10, 100), (0, 85)]) * SIDE // 100
    return cv2.fillConvexPoly(np.zeros((SIDE, SIDE), np.float32), outline, (1.0,))


def _square(image: Any) -> Image:
    return cv2.resize(image.astype(np.float32), (SIDE, SIDE), interpolation=cv2.INTER_AREA)
