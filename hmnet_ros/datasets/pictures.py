"""Datasets of ordinary labelled pictures: COCO files in folders or archives."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path, PureWindowsPath
from tempfile import TemporaryDirectory
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from hmnet_ros.datasets.classes import ClassMap, class_ids, distinct, reindexed
from hmnet_ros.datasets.coco import Annotations, read_annotations
from hmnet_ros.datasets.files import read_image
from hmnet_ros.datasets.labels import Labels, digest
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

    def read(self) -> tuple[NDArray[np.uint8], Labels]:
        """The RGB pixels and their labels, scaled down if the picture is larger than a sensor."""
        pixels = read_image(self.path)
        if pixels.shape[1::-1] != self.size:
            raise RecordingError(
                f"{self.path.name} is of size {pixels.shape[1::-1]}, but its labels of {self.size}"
            )
        scale = min(1.0, _MAX_SIDE / max(self.size))
        size = [max(1, round(side * scale)) for side in self.size]
        pixels = np.asarray(cv2.resize(pixels, size, interpolation=cv2.INTER_AREA), np.uint8)
        return pixels, self.labels._replace(boxes=self.labels.boxes * scale)


class PictureDataset(NamedTuple):
    name: str
    spec: ModelSpec
    pictures: list[LabelledPicture]
    unpacked: TemporaryDirectory[str]
    """Holds the archives' files while the dataset lives."""

    def in_classes(self, classes: tuple[str, ...]) -> PictureDataset:
        """The same dataset with class ids that index these classes, matched by name."""
        ids = class_ids(self.spec.classes, classes)
        pictures = [each._replace(labels=reindexed(each.labels, ids)) for each in self.pictures]
        return self._replace(spec=replace(self.spec, classes=classes), pictures=pictures)

    def digest(self) -> str:
        return digest(((each.path.name, each.labels) for each in self.pictures), self.spec.classes)


def read(path: Path, classes: str = "", held_out: bool = False) -> PictureDataset | None:
    """The pictures under ``path``, or None if it holds no COCO file.

    Args:
        path: A COCO file, an archive, or a folder with any number of either.
        classes: The classes to keep, in the syntax of :class:`ClassMap`.
        held_out: Take the pictures that are marked for validation or test, instead of the others.
            Where none is marked, all are taken either way.
    """
    unpacked = TemporaryDirectory(prefix="hmnet-pictures-")
    sources = [
        (file, read_annotations(file), top) for top, file in _coco_files(path, Path(unpacked.name))
    ]
    if not sources:
        return None
    source_classes = distinct(name for _, coco, _ in sources for name in coco.classes)
    mapping, splits = ClassMap(classes, source_classes), dict[bool, list[LabelledPicture]]()
    for file, coco, top in sources:
        ids, folder = class_ids(coco.classes, source_classes), _picture_folder(file, coco)
        by_name = any(word in _HELD_OUT for word in _words(file.relative_to(top)))
        for name, size, labels, split in coco.images:
            labels = mapping(reindexed(labels, ids), coco.scored, coco.classes)
            picture = LabelledPicture(folder / PureWindowsPath(name).as_posix(), size, labels)
            if not picture.path.is_file():
                raise RecordingError(f"{file.name} names the picture {name}, which is missing")
            splits.setdefault(split in _HELD_OUT if split else by_name, []).append(picture)
    pictures = splits.get(held_out) or (splits.get(False) if held_out else None)
    if not pictures:
        raise SettingError(f"{path} has no pictures{'' if held_out else ' for training'}")
    spec = ModelSpec(VARIANTS["mobile"], mapping.classes, DAVIS346, f"the pictures {path.name}")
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
    names = [PureWindowsPath(image.file_name).as_posix() for image in coco.images[:1]]
    found = (f for f in (*folders, above / "images") if all((f / n).is_file() for n in names))
    return next(found, file.parent)
