"""Textures and cut-outs from a folder of photographs with COCO annotations."""

from __future__ import annotations

import json
import tarfile
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from hmnet_ros.errors import SettingError
from hmnet_ros.simulation.world.patterns import SIDE, Image

_SYNONYMS = {"person": "pedestrian"}
_ASPECTS = {"car": (0.9, 3.6), "pedestrian": (0.2, 0.6)}
"""Width over height of the boxes that are likely to show a whole, upright object."""
_SMALLEST_PIXELS = 36
_SQUASHED_BY = 1.4
"""Square photographs were nearly always squashed from 4:3 or 3:2."""


class Picture(NamedTuple):
    """A texture (``kind`` "photo"), or a cut-out of a "car" or a "pedestrian"."""

    kind: str
    grey: Image
    mask: Image | None = None
    aspect: float = 1.0


class _Box(NamedTuple):
    name: str
    category: int
    rows: slice
    columns: slice


def read_imagery(folder: Path, split: str) -> list[Picture]:
    """All pictures of one split, from each ``annotations.json`` in the folder or its tar files.

    Raises:
        SettingError: If there are none, or a source cannot be read.
    """
    with tempfile.TemporaryDirectory() as unpacked:
        try:
            for archive in sorted(folder.glob("*.tar")):
                with tarfile.open(archive) as tar:
                    tar.extractall(unpacked, filter="data")
            sources = [sorted(top.rglob("annotations.json")) for top in (folder, Path(unpacked))]
            pictures = [p for paths in sources for path in paths for p in _read_source(path, split)]
        except (OSError, ValueError, KeyError, TypeError, tarfile.TarError) as error:
            raise SettingError(f"cannot read the imagery in {folder}: {error!r}") from error
    if not pictures:
        raise SettingError(f"{folder} holds no '{split}' photographs with a COCO annotations.json")
    return pictures


def _read_source(path: Path, split: str) -> Iterator[Picture]:
    coco = json.loads(path.read_bytes())
    names = {c["id"]: _SYNONYMS.get(c["name"], c["name"]) for c in coco["categories"]}
    boxes = defaultdict(list)
    for label in coco["annotations"]:
        x, y, w, h = (max(0, round(value)) for value in label["bbox"])
        name = "crowd" if label.get("iscrowd") else names[label["category_id"]]
        box = _Box(name, label["category_id"], slice(y, y + h), slice(x, x + w))
        boxes[label["image_id"]].append(box)
    for record in coco["images"]:
        if record.get("split", "train") == split:
            grey = _read_grey(path.parent / record["file_name"])
            classes = _read_grey(path.parent / record["mask"]) if "mask" in record else None
            yield from _cut_outs(grey, classes, boxes[record["id"]])
            yield _texture(grey, boxes[record["id"]], turns=1 + record["id"] % 3)


def _read_grey(path: Path) -> Image:
    image = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_GRAYSCALE)
    if image is None:
        raise ValueError(f"{path.name} is not an image")
    return image


def _texture(grey: Image, boxes: list[_Box], turns: int) -> Picture:
    """Labelled objects are blurred away. As others may be unlabelled, nothing stays upright."""
    cleaned, blurred = grey.copy(), cv2.blur(grey, (61, 61))
    for box in boxes:
        cleaned[box.rows, box.columns] = blurred[box.rows, box.columns]
    return Picture("photo", _square(np.rot90(cleaned, turns)) / 255)


def _cut_outs(grey: Image, classes: Image | None, boxes: list[_Box]) -> Iterator[Picture]:
    height, width = grey.shape
    crowding = np.zeros(grey.shape, np.int32)
    for box in boxes:
        crowding[box.rows, box.columns] += 1
    for name, category, rows, columns in boxes:
        crop = grey[rows, columns]
        whole = min(rows.start, columns.start, height - rows.stop, width - columns.stop) > 1
        if name not in _ASPECTS or not whole or max(crop.shape) < _SMALLEST_PIXELS or not crop.size:
            continue
        aspect = crop.shape[1] / crop.shape[0] * (_SQUASHED_BY if width == height else 1)
        low, high = _ASPECTS[name]
        if low < aspect < high and (crowding[rows, columns] > 1).mean() < 0.3:
            mask = _hull() if classes is None else _square(classes[rows, columns] == category)
            if mask.mean() > 0.35 and (classes is not None or name == "car"):
                yield Picture(name, _square(crop) / 255, mask, aspect)


def _hull() -> Image:
    """A car that has no mask is cut to the outline that cars have from most sides."""
    corners = [(0, 50), (10, 25), (28, 0), (72, 0), (90, 25), (100, 50), (100, 85), (90, 100)]
    outline = np.array([*corners, (10, 100), (0, 85)]) * SIDE // 100
    return cv2.fillConvexPoly(np.zeros((SIDE, SIDE), np.float32), outline, (1.0,))


def _square(image: Any) -> Image:
    return cv2.resize(image.astype(np.float32), (SIDE, SIDE), interpolation=cv2.INTER_AREA)
