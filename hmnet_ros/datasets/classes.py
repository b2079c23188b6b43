"""Maps the classes of a teacher or a dataset to a model's classes."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hmnet_ros.datasets.labels import Labels, select_detections
from hmnet_ros.errors import SettingError
from hmnet_ros.geometry.boxes import iou
from hmnet_ros.inference import Detections

RIDER = "rider"
_PEOPLE = {"person", "pedestrian"}
_TWO_WHEELERS = {"bicycle", "motorcycle"}
_VEHICLES = {"car", "bus", "truck"}
_MAX_UPRIGHT_ASPECT = 0.75
"""A person whose box is wider than this share of its height sits, lies or is mostly hidden."""
_DUPLICATE_IOU = 0.6
_DOUBTFUL_DUPLICATE_IOU = 0.3
"""An ignored box that overlaps a sure one by more is dropped: it would excuse a misplaced box."""


def class_key(name: str) -> str:
    """Names that differ only in case or spacing are one class."""
    return " ".join(name.casefold().split())


def distinct(names: Iterable[str]) -> tuple[str, ...]:
    """Each class once, as it is first spelt."""
    first: dict[str, str] = {}
    for name in filter(str.strip, names):
        first.setdefault(class_key(name), name.strip())
    return tuple(first.values())


def class_ids(names: Iterable[str], classes: Sequence[str]) -> NDArray[np.int64]:
    """Each name's index among the classes, or -1."""
    index = {class_key(name): i for i, name in enumerate(classes)}
    return np.array([index.get(class_key(name), -1) for name in names], np.int64)


def detections_in_classes(
    result: Detections, source_classes: Sequence[str], classes: Sequence[str]
) -> Detections:
    """Make the class ids index ``classes``, matched by name, and drop boxes of other classes."""
    ids = class_ids(source_classes, classes)[result.class_ids]
    return select_detections(replace(result, class_ids=ids), ids >= 0)


class ClassMap:
    """Converts labels from a source's classes by a text such as ``car=car+bus,dog``.

    Each entry names a class and, after ``=``, the source's classes that are merged into it.
    Where the source has no riders, ``rider`` is a person on a bicycle or a motorcycle, in one box.
    Passengers, and other people who are not upright, are then ignored.
    An empty text keeps the source's classes as they are.
    """

    def __init__(self, text: str, source_classes: Sequence[str]) -> None:
        self._source_keys = keys = [class_key(name) for name in source_classes]
        if text and not keys:
            raise SettingError("these labels have no classes: leave out --classes")
        sources: dict[str, set[str]] = {}
        for entry in filter(str.strip, text.split(",")):
            name, _, wanted = entry.partition("=")
            sources[name.strip()] = set(map(class_key, (wanted or name).split("+")))
        sources = (
            sources if text else {name: {class_key(name)} for name in distinct(source_classes)}
        )
        if text and not sources:
            raise SettingError("classes must name at least one class, as in car=car+truck")
        absent = set().union(*sources.values()) - {*keys}
        derivable = {RIDER} if _PEOPLE & {*keys} and _TWO_WHEELERS & {*keys} else set()
        if unknown := absent - derivable:
            known = ", ".join(sorted({*keys} - {""}))
            raise SettingError(f"the source knows no {min(unknown)!r}, only: {known}")
        self.classes = tuple(sources)
        new_ids = {key: i for i, group in enumerate(sources.values()) for key in group}
        self._rider_id = new_ids.get(RIDER, -1)
        self.ids = np.array([new_ids.get(key, -1) for key in keys], np.int64)
        """The new id of each of the source's classes, or -1."""

    def __call__(self, labels: Labels, by_model: bool = False, known: Sequence[str] = ()) -> Labels:
        """Convert the labels of one image, and drop those of classes that are not wanted.

        Args:
            labels: Their ids index the source's classes.
            by_model: Whether a model made them. They must then be sorted by falling score, and
                duplicates are removed.
            known: The classes that these labels can have, if those are not all of the source's.
        """
        boxes, ignored = labels.boxes.copy(), labels.ignored.copy()
        ids = self.ids[labels.class_ids]
        if self._rider_id >= 0 and RIDER not in map(class_key, known or self._source_keys):
            people, wheels, vehicles = (
                np.flatnonzero([self._source_keys[i] in names for i in labels.class_ids])
                for names in (_PEOPLE, _TWO_WHEELERS, _VEHICLES)
            )
            for person in people:
                cycles = wheels[_rides(labels.boxes[person], labels.boxes[wheels])]
                if len(cycles):
                    both = labels.boxes[[person, cycles[0]]]
                    boxes[person] = [*both[:, :2].min(0), *both[:, 2:].max(0)]
                    ids[person] = self._rider_id
                    ignored[person] |= labels.ignored[cycles[0]]
                else:
                    width, height = boxes[person, 2:] - boxes[person, :2]
                    ignored[person] |= _sits_in(boxes[person], labels.boxes[vehicles]).any()
                    ignored[person] |= width > _MAX_UPRIGHT_ASPECT * height
        kept: list[int] = []
        for i in np.flatnonzero((ids >= 0) & (boxes[:, 2:] >= boxes[:, :2] + 1).all(1)):
            alike = [j for j in kept if ids[j] == ids[i]] if by_model else []
            limits = np.where(ignored[i] & ~ignored[alike], _DOUBTFUL_DUPLICATE_IOU, _DUPLICATE_IOU)
            if not (iou(boxes[i], boxes[alike]) > limits).any():
                kept.append(i)
        return Labels(boxes[kept], ids[kept], ignored[kept])


def _rides(person: NDArray[Any], cycles: NDArray[Any]) -> Any:
    """A rider is over the cycle's middle, of its scale, and has their feet above the ground."""
    (left, top, right, bottom), (x1, y1, x2, y2) = person, cycles.T
    over = abs(left + right - x1 - x2) < 0.6 * (x2 - x1)
    seated = (top < y1) & (bottom > y1 + 0.25 * (y2 - y1)) & (bottom < y2 + 0.05 * (y2 - y1))
    return over & seated & (bottom - top > 0.6 * (y2 - y1)) & (bottom - top < 2.2 * (y2 - y1))


def _sits_in(person: NDArray[Any], vehicles: NDArray[Any]) -> Any:
    """Drivers and passengers are neither pedestrians nor background."""
    (left, top, right, bottom), (x1, y1, x2, y2) = person, vehicles.T
    return (left > x1) & (right < x2) & (top > y1) & (bottom < y2 - 0.25 * (y2 - y1))
