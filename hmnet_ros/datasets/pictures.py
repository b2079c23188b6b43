"""Ordinary labelled pictures: COCO files in folders or archives."""

from __future__ import annotations

import tarfile
import zipfile
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from tempfile import TemporaryDirectory
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from hmnet_ros.datasets.classes import ClassMap, class_ids, distinct, reindexed
from hmnet_ros.datasets.coco import ANNOTATIONS, Coco, read_coco
from hmnet_ros.datasets.labels import Labels, digest
from hmnet_ros.errors import RecordingError, SettingError
from hmnet_ros.models.hmnet import VARIANTS, ModelSpec
from hmnet_ros.simulation.filming import DAVIS346

_ARCHIVES = (".tar", ".tar.gz", ".tgz", ".zip")
_COCO_FILES = (ANNOTATIONS, "*.coco.json", "instances*.json")
_HELD_OUT = ("val", "valid", "validation", "test")
_PICTURES = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff")
_MAX_SIDE = 640


def read_picture(path: Path) -> NDArray[np.uint8]:
    """RGB, turned upright as its EXIF data say."""
    pixels = cv2.imdecode(np.fromfile(path, np.uint8), 1) if path.stat().st_size else None
    if pixels is None:
        raise RecordingError(f"{path} is not a picture that OpenCV can read")
    return np.asarray(cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB), np.uint8)


def find_pictures(path: Path) -> list[Path]:
    """The picture files under a folder, but for hidden ones."""
    files = (file for file in sorted(path.rglob("*")) if file.suffix.lower() in _PICTURES)
    return [f for f in files if not any(p.startswith(".") for p in f.relative_to(path).parts)]


class LabelledPicture(NamedTuple):
    path: Path
    size: tuple[int, int]
    labels: Labels

    def read(self) -> tuple[NDArray[np.uint8], Labels]:
        """RGB and its labels, scaled down where it is far larger than a sensor."""
        pixels = read_picture(self.path)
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
        """With labels that index these classes, matched by name."""
        ids = class_ids(self.spec.classes, classes)
        pictures = [each._replace(labels=reindexed(each.labels, ids)) for each in self.pictures]
        return self._replace(spec=replace(self.spec, classes=classes), pictures=pictures)

    def digest(self) -> str:
        return digest(((each.path.name, each.labels) for each in self.pictures), self.spec.classes)


def read(path: Path, classes: str = "", held_out: bool = False) -> PictureDataset | None:
    """The pictures under ``path``, or None if it holds no COCO file.

    Args:
        path: A COCO file, an archive, or a folder with any number of either.
        classes: As :class:`ClassMap` reads it.
        held_out: Take the pictures that are marked for validation or test, instead of the others.
            Where none is marked, all are taken either way.
    """
    unpacked = TemporaryDirectory(prefix="hmnet-pictures-")
    sources = [(file, read_coco(file), top) for top, file in _coco_files(path, Path(unpacked.name))]
    if not sources:
        return None
    theirs = distinct(name for _, coco, _ in sources for name in coco.classes)
    mapping, splits = ClassMap(classes, theirs), dict[bool, list[LabelledPicture]]()
    for file, coco, top in sources:
        ids, folder = class_ids(coco.classes, theirs), _picture_folder(file, coco)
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
    """Each with the folder below which its path may name a split."""
    if path.is_file() and path.suffix == ".json":
        return [(path, path)]
    files = sorted(path.iterdir()) if path.is_dir() else [path] * path.is_file()
    for number, archive in enumerate(file for file in files if file.name.endswith(_ARCHIVES)):
        try:
            if archive.suffix == ".zip":
                with zipfile.ZipFile(archive) as members:
                    members.extractall(unpacked / f"{number:04d}")
            else:
                with tarfile.open(archive) as tar:
                    tar.extractall(unpacked / f"{number:04d}", filter="data")
        except (OSError, EOFError, tarfile.TarError, zipfile.BadZipFile) as error:
            raise RecordingError(f"cannot unpack {archive}: {error}") from error
    return [
        (top, file)
        for top in (path, unpacked)
        for file in sorted({file for pattern in _COCO_FILES for file in top.rglob(pattern)})
        if not file.name.startswith(".")
    ]


def _picture_folder(file: Path, coco: Coco) -> Path:
    """Labelling tools put the pictures beside the file, in ``images``, or by their split's name."""
    split, above = file.stem.rpartition("_")[2], file.parent.parent
    folders = file.parent, file.parent / "images", above / split, above / "images" / split
    names = [PureWindowsPath(image.file_name).as_posix() for image in coco.images[:1]]
    found = (f for f in (*folders, above / "images") if all((f / n).is_file() for n in names))
    return next(found, file.parent)
