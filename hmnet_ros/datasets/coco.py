"""Boxes in COCO's JSON format, read with checks and written."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hmnet_ros.datasets.classes import class_ids, distinct
from hmnet_ros.datasets.labels import Labels
from hmnet_ros.errors import RecordingError

ANNOTATIONS = "annotations.json"
MIN_SCORE = 0.75
"""A box that carries a lower ``score`` is neither an object nor background."""


class CocoImage(NamedTuple):
    file_name: str
    size: tuple[int, int]
    labels: Labels
    """Best first, where they have scores."""
    split: str = ""


class Coco(NamedTuple):
    classes: tuple[str, ...]
    images: list[CocoImage]
    scored: bool
    """Whether the boxes have scores, as a model's do."""


def read_coco(path: Path) -> Coco:
    """Raises :class:`RecordingError`, with the cause, for a file that would mislead."""
    try:
        return _parse(json.loads(path.read_bytes()))
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise RecordingError(f"cannot read {path}: {cause}") from error


def _parse(coco: Any) -> Coco:
    categories = sorted(coco["categories"], key=lambda category: category["id"])
    names = {category["id"]: category["name"] for category in categories}
    classes = distinct(names.values())
    class_of = dict(zip(names, class_ids(names.values(), classes).tolist(), strict=True))
    if not classes or len(names) < len(categories) or -1 in class_of.values():
        raise ValueError("it must have categories, each with a name and an id of its own")
    rows, images = defaultdict(list), {}
    for box in coco["annotations"]:
        x, y, w, h = map(float, box["bbox"])
        if not (w > 0 and h > 0 and np.isfinite([x, y, w, h]).all()):
            raise ValueError(f"the box {box['bbox']} is not x, y, width and height")
        if box["category_id"] not in names:
            raise ValueError(f"a box has the unknown category {box['category_id']}")
        score = float(1 if box.get("score") is None else box["score"])
        ignored = int(box.get("iscrowd") or 0) or score < MIN_SCORE
        rows[box["image_id"]].append(
            [x, y, x + w, y + h, class_of[box["category_id"]], ignored, score]
        )
    for image in coco["images"]:
        if image["id"] in images:
            raise ValueError(f"several images have the id {image['id']}")
        name, size = image["file_name"], (int(image["width"]), int(image["height"]))
        table: Any = np.array(rows.pop(image["id"], []), float).reshape(-1, 7)
        table = table[np.argsort(-table[:, 6], kind="stable")]
        if len(table) and (table[:, 2:4] - table[:, :2] <= 1).all() and table[:, :2].max() <= 1:
            raise ValueError(f"the boxes of {name} are fractions of its size, and must be pixels")
        if (table[:, :2] >= size).any() or (table[:, 2:4] <= 0).any():
            raise ValueError(f"a box lies outside {name}, which is of size {size}")
        labels = Labels(table[:, :4], table[:, 4].astype(np.int64), table[:, 5] > 0)
        images[image["id"]] = CocoImage(name, size, labels, image.get("split", ""))
    if rows:
        raise ValueError(f"a box belongs to the unknown image {next(iter(rows))}")
    return Coco(classes, [*images.values()], any("score" in box for box in coco["annotations"]))


def write_coco(
    folder: Path, classes: Sequence[str], credit: str, images: Iterable[CocoImage]
) -> tuple[int, int]:
    """Returns how many images and boxes it wrote."""
    records: list[dict[str, Any]] = []
    boxes: list[dict[str, Any]] = []
    for name, (width, height), labels, _ in images:
        records.append(
            {"id": len(records) + 1, "file_name": name, "width": width, "height": height}
        )
        for (x1, y1, x2, y2), class_id, ignored in zip(*labels, strict=True):
            box = [round(float(value), 1) for value in (x1, y1, x2 - x1, y2 - y1)]
            ids = {"id": len(boxes) + 1, "image_id": len(records), "category_id": int(class_id) + 1}
            boxes.append(
                ids | {"bbox": box, "area": round(box[2] * box[3]), "iscrowd": int(ignored)}
            )
    categories = [{"id": i + 1, "name": name} for i, name in enumerate(classes)]
    coco = {"info": {"description": credit}, "categories": categories}
    (folder / ANNOTATIONS).write_text(json.dumps(coco | {"images": records, "annotations": boxes}))
    return len(records), len(boxes)
