"""From the classes of a teacher or a dataset to those of a model."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hmnet_ros.datasets.labels import Labels
from hmnet_ros.errors import SettingError

RIDER = "rider"
_PEOPLE = {"person", "pedestrian"}
_TWO_WHEELERS = {"bicycle", "motorcycle"}
_CABINS = {"car", "bus", "truck"}
_UPRIGHT = 0.75
"""A person whose box is wider than this share of its height sits, lies or is mostly hidden."""
_SAME_OBJECT_IOU = 0.6
_ECHO_IOU = 0.3
"""A doubtful box that overlaps a sure one so much would only excuse a badly placed result."""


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


def reindexed(labels: Labels, ids: NDArray[np.int64]) -> Labels:
    """With each class id looked up in ``ids``. An object of a class that has none is ignored."""
    ours = ids[labels.class_ids]
    return Labels(labels.boxes, ours.clip(0), labels.ignored | (ours < 0))


class ClassMap:
    """Reads ``car=car+bus,dog``: each of our classes, and those of the source that it takes.

    Where the source has no riders, ``rider`` is a person on a bicycle or a motorcycle, in one box.
    Passengers, and other people who are not upright, are then ignored.
    An empty text takes the source's classes as they are.
    """

    def __init__(self, text: str, theirs: Sequence[str]) -> None:
        self._theirs = keys = [class_key(name) for name in theirs]
        sources: dict[str, set[str]] = {}
        for entry in filter(str.strip, text.split(",")):
            name, _, wanted = entry.partition("=")
            sources[name.strip()] = set(map(class_key, (wanted or name).split("+")))
        sources = sources if text else {name: {class_key(name)} for name in distinct(theirs)}
        if not sources:
            raise SettingError("classes must name at least one, as in car=car+truck")
        absent = set().union(*sources.values()) - {*keys}
        derivable = {RIDER} if _PEOPLE & {*keys} and _TWO_WHEELERS & {*keys} else set()
        if unknown := absent - derivable:
            known = ", ".join(sorted({*keys} - {""}))
            raise SettingError(f"the source knows no {min(unknown)!r}, only: {known}")
        self.classes = tuple(sources)
        ours = {key: i for i, group in enumerate(sources.values()) for key in group}
        self._rider_id = ours.get(RIDER, -1)
        self._ids = np.array([ours.get(key, -1) for key in keys], np.int64)

    def __call__(self, labels: Labels, by_model: bool = False, known: Sequence[str] = ()) -> Labels:
        """In our classes. Labels ``by_model`` come best first, and lose their duplicates.

        ``known`` names the classes that these labels can have, if not all of the source's.
        """
        boxes, ignored = labels.boxes.copy(), labels.ignored.copy()
        ids = self._ids[labels.class_ids]
        if self._rider_id >= 0 and RIDER not in map(class_key, known or self._theirs):
            people, wheels, cabins = (
                np.flatnonzero([self._theirs[i] in names for i in labels.class_ids])
                for names in (_PEOPLE, _TWO_WHEELERS, _CABINS)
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
                    ignored[person] |= _sits_in(boxes[person], labels.boxes[cabins]).any()
                    ignored[person] |= width > _UPRIGHT * height
        kept: list[int] = []
        for i in np.flatnonzero((ids >= 0) & (boxes[:, 2:] >= boxes[:, :2] + 1).all(1)):
            alike = [j for j in kept if ids[j] == ids[i]] if by_model else []
            limits = np.where(ignored[i] & ~ignored[alike], _ECHO_IOU, _SAME_OBJECT_IOU)
            if not (_iou(boxes[i], boxes[alike]) > limits).any():
                kept.append(i)
        return Labels(boxes[kept], ids[kept], ignored[kept])


def _iou(box: NDArray[Any], others: NDArray[Any]) -> Any:
    sides = np.minimum(box[2:], others[:, 2:]) - np.maximum(box[:2], others[:, :2])
    shared = sides.clip(0).prod(1)
    return shared / ((box[2:] - box[:2]).prod() + (others[:, 2:] - others[:, :2]).prod(1) - shared)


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
