"""Datasets of ordinary labelled pictures: COCO files in folders or archives."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from hmnet_ros.datasets.classes import ClassMap, class_ids, distinct
from hmnet_ros.datasets.coco import DEPTH, Annotations, check_task, located, read_annotations
from hmnet_ros.datasets.files import read_image
from hmnet_ros.datasets.labels import NO_OBJECTS, Labels, digest
from hmnet_ros.datasets.maps import DepthMap, StoredMap
from hmnet_ros.errors import RecordingError, SettingError
from hmnet_ros.models.hmnet import VARIANTS, ModelSpec
from hmnet_ros.recordings.coco import ANNOTATIONS, unpack
from hmnet_ros.simulation.filming import DAVIS346

_ARCHIVES = (".tar", ".tar.gz", ".tgz", ".zip")
_COCO_FILES = (ANNOTATIONS, "*.coco.json", "instances*.json")
_HELD_OUT = ("val", "valid", "validation", "test")
_MAX_SIDE = 640


class LabelledPicture(NamedTuple):
    path: Path
    size: tuple[int, int]
    labels: Labels
    """Empty unless the picture's dataset is for detection."""
    maps: Mapping[str, StoredMap] = {}
    """Its mask and its depth map, by their tasks."""

    def read(self) -> tuple[NDArray[np.uint8], Labels]:
        """The RGB pixels and their labels, scaled down if the picture is larger than a sensor."""
        pixels = read_image(self.path)
        if pixels.shape[1::-1] != self.size:
            raise RecordingError(
                f"{self.path.name} is of size {pixels.shape[1::-1]}, but its labels of {self.size}"
            )
        boxes = self.labels.boxes * self.scale
        return self._scaled(pixels, cv2.INTER_AREA), self.labels._replace(boxes=boxes)

    def read_map(self, task: str) -> NDArray[Any]:
        """The task's map, at the size of :meth:`read`'s pixels.

        A mask holds class ids, and 255 where it is unlabelled. Depth comes divided by the focal
        length, in metres per pixel. It is NaN where it is unknown, and infinite for the sky.
        """
        values = self._scaled(self.maps[task].read(self.size), cv2.INTER_NEAREST_EXACT)
        if not isinstance(self.maps[task], DepthMap):
            return values
        if not self.focal_px:
            raise RecordingError(f"the depth of {self.path.name} needs its focal_px")
        return values / self.focal_px

    @property
    def focal_px(self) -> float:
        """The focal length that goes with its depth, in :meth:`read`'s pixels. 0 is unknown."""
        depth = self.maps.get(DEPTH)
        return depth.focal_px * self.scale if isinstance(depth, DepthMap) else 0.0

    @property
    def scale(self) -> float:
        """The factor by which the picture and its labels are scaled when they are read."""
        return min(1.0, _MAX_SIDE / max(self.size))

    def _scaled(self, image: NDArray[Any], interpolation: int) -> NDArray[Any]:
        size = [max(1, round(side * self.scale)) for side in self.size]
        return cv2.resize(image, size, interpolation=interpolation)

    def with_ids(self, task: str, ids: NDArray[np.int64]) -> LabelledPicture:
        """Replace each class id in the task's labels by its entry in ``ids``."""
        if task not in self.maps:
            return self._replace(labels=self.labels.reindexed(ids))
        return self._replace(maps={**self.maps, task: self.maps[task].reindexed(ids)})


class PictureDataset(NamedTuple):
    """Pictures that all have labels for ``spec.task``."""

    name: str
    spec: ModelSpec
    pictures: list[LabelledPicture]
    unpacked: TemporaryDirectory[str]
    """Holds the archives' files while the dataset lives."""

    @property
    def nominal_depth(self) -> bool:
        """Whether it is for depth, and some of that is not in true metres."""
        maps = (each.maps.get(self.spec.task) for each in self.pictures)
        return any(isinstance(each, DepthMap) and each.nominal for each in maps)

    def in_classes(self, classes: tuple[str, ...]) -> PictureDataset:
        """The same dataset with class ids that index these classes, matched by name."""
        ids = class_ids(self.spec.classes, classes)
        pictures = [each.with_ids(self.spec.task, ids) for each in self.pictures]
        return self._replace(spec=replace(self.spec, classes=classes), pictures=pictures)

    def digest(self) -> str:
        task = self.spec.task
        named = ((each.path.name, each.maps.get(task, each.labels)) for each in self.pictures)
        return digest(named, self.spec.classes)


def read(path: Path, classes: str, held_out: bool, task: str) -> PictureDataset | None:
    """The pictures under ``path`` that have labels for a task, or None if it holds no COCO file.

    Args:
        path: A COCO file, an archive, or a folder with any number of either.
        classes: The classes to keep, in the syntax of :class:`ClassMap`.
        held_out: Take the pictures that are marked for validation or test, instead of the others.
            Where none is marked, all are taken either way.
        task: The task whose labels are wanted.
    """
    unpacked = TemporaryDirectory(prefix="hmnet-pictures-")
    sources = [
        (file, read_annotations(file), top) for top, file in _coco_files(path, Path(unpacked.name))
    ]
    if not sources:
        return None
    check_task(path, task, (coco for _, coco, _ in sources))
    source_classes = distinct(name for _, coco, _ in sources for name in coco.classes.get(task, ()))
    mapping, splits = ClassMap(classes, source_classes), dict[bool, list[LabelledPicture]]()
    for file, coco, top in sources:
        known = coco.classes.get(task, ())
        ids, folder = class_ids(known, source_classes), _picture_folder(file, coco)
        by_name = any(word in _HELD_OUT for word in _words(file.relative_to(top)))
        for name, size, labels, split, maps in coco.labelled_for(task):
            picture = LabelledPicture(located(folder, name), size, NO_OBJECTS, maps)
            if not picture.path.is_file():
                raise RecordingError(f"{file.name} names the picture {name}, which is missing")
            if task in maps:
                picture = picture.with_ids(task, mapping.ids[ids])
            else:
                labels = mapping(labels.reindexed(ids), coco.scored, known)
                picture = picture._replace(labels=labels)
            splits.setdefault(split in _HELD_OUT if split else by_name, []).append(picture)
    pictures = splits.get(held_out) or (splits.get(False) if held_out else None)
    if not pictures:
        raise SettingError(f"{path} has no pictures{'' if held_out else ' for training'}")
    origin = f"the pictures {path.name}"
    spec = ModelSpec(VARIANTS["mobile"], mapping.classes, DAVIS346, origin, task)
    return PictureDataset("pictures", spec, pictures, unpacked)


def _words(path: Path) -> list[str]:
    return "".join(c if c.isalpha() else " " for c in str(path).lower()).split()


def _coco_files(path: Path, unpacked: Path) -> list[tuple[Path, Path]]:
    """Pairs of a top folder and a COCO file. The path between them may name a split."""
    if path.is_file() and path.suffix == ".json":
        return [(path, path)]
    files = sorted(path.iterdir()) if path.is_dir() else [path] * path.is_file()
    for number, archive in enumerate(file for file in files if file.name.endswith(_ARCHIVES)):
        unpack(archive, unpacked / f"{number:04d}")
    return [
        (top, file)
        for top in (path, unpacked)
        for file in sorted({file for pattern in _COCO_FILES for file in top.rglob(pattern)})
        if not file.name.startswith(".")
    ]


def _picture_folder(file: Path, coco: Annotations) -> Path:
    """Find the pictures: beside the COCO file, in ``images``, or in a folder of their split."""
    split, above = file.stem.rpartition("_")[2], file.parent.parent
    folders = file.parent, file.parent / "images", above / split, above / "images" / split
    names = [image.file_name for image in coco.images[:1]]
    found = (f for f in (*folders, above / "images") if all(located(f, n).is_file() for n in names))
    return next(found, file.parent)
