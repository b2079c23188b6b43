"""Converts between COCO files and :class:`Labels`, and refuses boxes that would mislead."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hmnet_ros.datasets.classes import class_ids, distinct
from hmnet_ros.datasets.labels import Labels
from hmnet_ros.recordings.coco import (
    ANNOTATIONS,
    Coco,
    CocoBox,
    CocoImage,
    parsing_json,
    read_coco,
    write_coco,
)

MIN_SCORE = 0.75
"""A box with a lower ``score`` is ignored: it counts as neither an object nor background."""


class AnnotatedImage(NamedTuple):
    file_name: str
    size: tuple[int, int]
    labels: Labels
    """Sorted by falling score, if the boxes have scores."""
    split: str = ""


class Annotations(NamedTuple):
    classes: tuple[str, ...]
    images: list[AnnotatedImage]
    scored: bool
    """Whether the boxes have scores, as a model's do."""


def read_annotations(path: Path) -> Annotations:
    """Read a COCO file. Raises :class:`RecordingError`, with the cause, if it would mislead."""
    categories, images = read_coco(path)
    with parsing_json(path):
        names = dict(sorted(categories.items()))
        classes = distinct(names.values())
        class_of = dict(zip(names, class_ids(names.values(), classes).tolist(), strict=True))
        if not classes or -1 in class_of.values():
            raise ValueError("it must have categories, each with a name")
        annotated = [_annotated(image, class_of) for image in images]
    scored = any(box.score is not None for image in images for box in image.boxes)
    return Annotations(classes, annotated, scored)


def _annotated(image: CocoImage, class_of: Mapping[int, int]) -> AnnotatedImage:
    name, size = image.file_name, image.size
    if size is None:
        raise ValueError(f"it lacks the width and height of {name}")
    for box in image.boxes:
        if not (np.isfinite(box.bbox).all() and min(box.bbox[2:]) > 0):
            raise ValueError(f"the box {list(box.bbox)} is not x, y, width and height")
    boxes = sorted(image.boxes, key=_score, reverse=True)
    corners = np.array([box.bbox for box in boxes], float).reshape(-1, 4)
    corners[:, 2:] += corners[:, :2]
    if boxes and (corners[:, 2:] - corners[:, :2] <= 1).all() and corners[:, :2].max() <= 1:
        raise ValueError(f"the boxes of {name} are fractions of its size, and must be pixels")
    if (corners[:, :2] >= size).any() or (corners[:, 2:] <= 0).any():
        raise ValueError(f"a box lies outside {name}, which is of size {size}")
    ids = np.array([class_of[box.category_id] for box in boxes], np.int64)
    ignored = np.array([box.crowd or _score(box) < MIN_SCORE for box in boxes], bool)
    return AnnotatedImage(name, size, Labels(corners, ids, ignored), image.split)


def _score(box: CocoBox) -> float:
    return 1.0 if box.score is None else box.score


def write_annotations(
    folder: Path, classes: Sequence[str], credit: str, images: Iterable[AnnotatedImage]
) -> tuple[int, int]:
    """Write the folder's ``annotations.json``, and return how many images and boxes it holds.

    An ignored object is marked as a crowd. ``credit`` says who or what made the labels.
    """
    records = [
        CocoImage(number, image.file_name, image.size, _coco_boxes(image.labels))
        for number, image in enumerate(images, 1)
    ]
    write_coco(folder / ANNOTATIONS, Coco(dict(enumerate(classes, 1)), records), credit)
    return len(records), sum(len(record.boxes) for record in records)


def _coco_boxes(labels: Labels) -> list[CocoBox]:
    boxes = []
    for (x1, y1, x2, y2), class_id, ignored in zip(*labels, strict=True):
        x, y, width, height = (round(float(value), 1) for value in (x1, y1, x2 - x1, y2 - y1))
        boxes.append(CocoBox((x, y, width, height), int(class_id) + 1, bool(ignored)))
    return boxes
