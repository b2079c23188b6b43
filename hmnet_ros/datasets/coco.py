"""Converts between COCO files and labels, and refuses labels that would mislead."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hmnet_ros.datasets.classes import class_ids, distinct
from hmnet_ros.datasets.files import write_png
from hmnet_ros.datasets.labels import NO_OBJECTS, Labels
from hmnet_ros.datasets.maps import UNLABELLED, DepthMap, Mask, StoredMap, encode_depth
from hmnet_ros.errors import SettingError
from hmnet_ros.recordings.coco import (
    ANNOTATIONS,
    Coco,
    CocoBox,
    CocoImage,
    parsing_json,
    read_coco,
    write_coco,
)

BOXES, MASKS, DEPTH = "detection", "segmentation", "depth"
"""The task that each kind of label serves."""
IMAGES = "images"
"""The folder into which pictures are written."""
MIN_SCORE = 0.75
"""A box with a lower ``score`` is ignored: it counts as neither an object nor background."""
_OTHER = "other"
"""The class of the value 0 in a mask of category ids."""


class AnnotatedImage(NamedTuple):
    file_name: str
    size: tuple[int, int]
    labels: Labels
    """Sorted by falling score, if the boxes have scores."""
    split: str = ""
    maps: Mapping[str, StoredMap] = {}
    """Its mask and its depth map, by their tasks."""


class Annotations(NamedTuple):
    classes: dict[str, tuple[str, ...]]
    """The classes of each task that the file has labels for."""
    images: list[AnnotatedImage]
    scored: bool
    """Whether the boxes have scores, as a model's do."""

    def labelled_for(self, task: str) -> list[AnnotatedImage]:
        """The images with this task's labels. To have no box is a label, but to have no map not."""
        if task == BOXES and task in self.classes:
            return self.images
        return [image for image in self.images if task in image.maps]


class NoLabelsError(SettingError):
    """A dataset has labels only for other tasks."""


def check_task(path: Path, task: str, files: Iterable[Annotations]) -> None:
    """Raise :class:`NoLabelsError` unless one of the files under ``path`` serves the task."""
    tasks = distinct(name for file in files for name in file.classes)
    if task not in tasks:
        raise NoLabelsError(
            f"{path} has no labels for {task}, only for {' and '.join(tasks)}: "
            f"add --task {tasks[0]}"
        )


def read_annotations(path: Path) -> Annotations:
    """Read a COCO file. Raises :class:`RecordingError`, with the cause, if it would mislead."""
    coco = read_coco(path)
    with parsing_json(path):
        names, values = dict(sorted(coco.categories.items())), _mask_values(coco)
        classes = {BOXES: distinct(names.values()), MASKS: distinct(values), DEPTH: ()}
        class_of = dict(zip(names, class_ids(names.values(), classes[BOXES]).tolist(), strict=True))
        mask_ids = class_ids(values, classes[MASKS])
        images = [
            _annotated(image, class_of)._replace(maps=_maps(image, path.parent, mask_ids))
            for image in coco.images
        ]
        tasks = {task for image in images for task in image.maps} | ({BOXES} if names else set())
        if not tasks or -1 in class_of.values():
            raise ValueError("it must have categories, each with a name")
    scored = any(box.score is not None for image in coco.images for box in image.boxes)
    return Annotations({task: classes[task] for task in classes if task in tasks}, images, scored)


def _mask_values(coco: Coco) -> Sequence[str]:
    """The name of each value that a mask may hold. A value that is not in use has an empty one."""
    if len(coco.mask_classes) > UNLABELLED:
        raise ValueError(f"mask_classes may have {UNLABELLED} names at most")
    names = {0: _OTHER} | {i: name for i, name in coco.categories.items() if i in range(UNLABELLED)}
    return coco.mask_classes or [names.get(value, "") for value in range(max(names) + 1)]


def _maps(image: CocoImage, folder: Path, mask_ids: NDArray[np.int64]) -> dict[str, StoredMap]:
    maps: dict[str, StoredMap] = {}
    if image.mask:
        maps[MASKS] = Mask(located(folder, image.mask), mask_ids)
    if image.depth:
        maps[DEPTH] = DepthMap(located(folder, image.depth), image.focal_px, image.nominal)
    return maps


def located(folder: Path, name: str) -> Path:
    """The path of a file that a COCO file names, which may have been written on Windows."""
    return folder / PureWindowsPath(name).as_posix()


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


class AnnotationWriter:
    """Collects the labels of a folder's pictures. Maps are written at once, and the rest at last.

    Args:
        folder: The folder that holds the pictures.
        classes: The classes of each task that is labelled.
        nominal: Whether the focal lengths are only assumed.
    """

    def __init__(self, folder: Path, classes: Mapping[str, Sequence[str]], nominal: bool) -> None:
        self.folder, self._classes, self._nominal = folder, classes, nominal
        self.images: list[CocoImage] = []

    def add(
        self, name: str, size: tuple[int, int], labels: Mapping[str, Any], focal_px: float
    ) -> None:
        """Add the picture ``images/NAME``. By task, it has boxes, a mask, or depth in metres."""
        boxes = _coco_boxes(labels.get(BOXES, NO_OBJECTS))
        image = CocoImage(len(self.images) + 1, f"{IMAGES}/{name}", size, boxes)
        png = name if name.endswith(".png") else f"{name}.png"
        if MASKS in labels:
            image = image._replace(mask=f"masks/{png}")
            write_png(self.folder / image.mask, labels[MASKS])
        if DEPTH in labels:
            file = f"{'nominal_depth' if self._nominal else 'depth'}/{png}"
            image = image._replace(depth=file, focal_px=focal_px, nominal=self._nominal)
            write_png(self.folder / file, encode_depth(labels[DEPTH]))
        self.images.append(image)

    def finish(self, credit: str) -> None:
        """Write ``annotations.json``. ``credit`` says who or what made the labels."""
        categories = dict(enumerate(self._classes.get(BOXES, ()), 1))
        coco = Coco(categories, self.images, tuple(self._classes.get(MASKS, ())))
        write_coco(self.folder / ANNOTATIONS, coco, credit)


def _coco_boxes(labels: Labels) -> list[CocoBox]:
    """An ignored object is marked as a crowd."""
    boxes = []
    for (x1, y1, x2, y2), class_id, ignored in zip(*labels, strict=True):
        x, y, width, height = (round(float(value), 1) for value in (x1, y1, x2 - x1, y2 - y1))
        boxes.append(CocoBox((x, y, width, height), int(class_id) + 1, bool(ignored)))
    return boxes
