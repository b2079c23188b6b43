"""COCO's JSON format for labelled images, and the archives in which such datasets come."""

from __future__ import annotations

import json
import math
import tarfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from hmnet_ros.errors import RecordingError, reraise

ANNOTATIONS = "annotations.json"


class CocoBox(NamedTuple):
    bbox: tuple[float, float, float, float]
    """x, y, width and height, in pixels."""
    category_id: int
    crowd: bool = False
    score: float | None = None
    """Only a model's boxes have one."""


class CocoImage(NamedTuple):
    id: int
    file_name: str
    size: tuple[int, int] | None
    """Width and height, if the file gives them."""
    boxes: list[CocoBox]
    split: str = ""
    """An addition to COCO: the split that the image belongs to, such as ``train`` or ``val``."""
    mask: str = ""
    """An addition to COCO: the name of a PNG file that holds each pixel's class."""
    depth: str = ""
    """An addition to COCO: the name of a 16-bit PNG file that holds each pixel's depth."""
    focal_px: float = 0.0
    """An addition to COCO: the focal length, or 0 if the file does not give it."""
    nominal: bool = False
    """Whether the focal length is only assumed, so that the depths are not true metres. The file
    then calls the two fields ``nominal_depth`` and ``nominal_focal_px``."""


class Coco(NamedTuple):
    categories: dict[int, str]
    """The name of each category id."""
    images: list[CocoImage]
    mask_classes: tuple[str, ...] = ()
    """An addition to COCO: the name of each value of the masks. Without it, masks hold category
    ids, and 0 for everything else."""


@contextmanager
def parsing_json(path: Path) -> Iterator[None]:
    """Report what goes wrong while a JSON file is interpreted as a :class:`RecordingError`."""
    caught = OSError, ValueError, TypeError, AttributeError
    with reraise(RecordingError, f"cannot read {path}", *caught):
        try:
            yield
        except KeyError as error:
            raise ValueError(f"it lacks {error}") from error


def read_coco(path: Path) -> Coco:
    """Read a COCO file. Images and boxes keep the file's order.

    Raises:
        RecordingError: If the file is unreadable or incomplete, or its ids do not match up.
    """
    with parsing_json(path):
        stored = json.loads(path.read_bytes())
        categories = {each["id"]: each["name"] for each in stored["categories"]}
        if len(categories) < len(stored["categories"]):
            raise ValueError("each category must have an id of its own")
        images: dict[int, CocoImage] = {}
        for image in map(_image, stored["images"]):
            if images.setdefault(image.id, image) is not image:
                raise ValueError(f"several images have the id {image.id}")
        for box in stored["annotations"]:
            if box["category_id"] not in categories:
                raise ValueError(f"a box has the unknown category {box['category_id']}")
            if box["image_id"] not in images:
                raise ValueError(f"a box belongs to the unknown image {box['image_id']}")
            images[box["image_id"]].boxes.append(_box(box))
        mask_classes = stored.get("mask_classes", [])
        if not isinstance(mask_classes, list):
            raise ValueError("mask_classes must be a list of names")
    return Coco(categories, list(images.values()), tuple(mask_classes))


def _image(stored: dict[str, Any]) -> CocoImage:
    size = (int(stored["width"]), int(stored["height"])) if "width" in stored else None
    name, split, mask = stored["file_name"], stored.get("split", ""), stored.get("mask", "")
    nominal = "nominal_depth" in stored and "depth" not in stored
    depth_key, focal_key = _depth_keys(nominal)
    depth, focal_px = stored.get(depth_key, ""), float(stored.get(focal_key) or 0)
    if not 0 <= focal_px < math.inf or (nominal and not focal_px):
        raise ValueError(f"{focal_key} of {name} must be a positive number")
    return CocoImage(stored["id"], name, size, [], split, mask, depth, focal_px, nominal)


def _depth_keys(nominal: bool) -> tuple[str, str]:
    return ("nominal_depth", "nominal_focal_px") if nominal else ("depth", "focal_px")


def _box(stored: dict[str, Any]) -> CocoBox:
    x, y, width, height = map(float, stored["bbox"])
    crowd = bool(int(stored.get("iscrowd") or 0))
    score = None if stored.get("score") is None else float(stored["score"])
    return CocoBox((x, y, width, height), stored["category_id"], crowd, score)


def write_coco(path: Path, coco: Coco, description: str) -> None:
    """Write a COCO file, with those additions that are in use. Every image must have a size."""
    images: list[dict[str, Any]] = []
    boxes: list[dict[str, Any]] = []
    for image in coco.images:
        assert image.size is not None
        width, height = image.size
        depth_key, focal_key = _depth_keys(image.nominal)
        additions = {"split": image.split, "mask": image.mask}
        images.append(
            {"id": image.id, "file_name": image.file_name, "width": width, "height": height}
            | _in_use(additions | {depth_key: image.depth, focal_key: image.focal_px})
        )
        for bbox, category_id, crowd, _ in image.boxes:
            ids = {"id": len(boxes) + 1, "image_id": image.id, "category_id": category_id}
            area = round(bbox[2] * bbox[3])
            boxes.append(ids | {"bbox": bbox, "area": area, "iscrowd": int(crowd)})
    stored = {
        "info": {"description": description},
        "categories": [{"id": number, "name": name} for number, name in coco.categories.items()],
        "images": images,
        "annotations": boxes,
    }
    path.write_text(json.dumps(stored | _in_use({"mask_classes": coco.mask_classes})))


def _in_use(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value}


def unpack(archive: Path, folder: Path) -> None:
    """Extract a zip or tar file into a folder. Raises :class:`RecordingError` if it is damaged."""
    caught = OSError, EOFError, tarfile.TarError, zipfile.BadZipFile
    with reraise(RecordingError, f"cannot unpack {archive}", *caught):
        if archive.suffix == ".zip":
            with zipfile.ZipFile(archive) as members:
                members.extractall(folder)
        else:
            with tarfile.open(archive) as tar:
                tar.extractall(folder, filter="data")
