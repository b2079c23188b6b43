"""A folder that ``hmnet label`` wrote: boxes in COCO's format, and the name of their recording."""

from __future__ import annotations

import json
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from hmnet_ros.errors import RecordingError
from hmnet_ros.models.hmnet import VARIANTS, ModelSpec
from hmnet_ros.recordings import open_recording
from hmnet_ros.recordings.spool import Spool
from hmnet_ros.training.datasets.takes import Dataset, Take, first_time_ns
from hmnet_ros.training.labels import Labels

FORMAT_VERSION = 1
ANNOTATIONS, SOURCE = "annotations.json", "source.json"


class Source(NamedTuple):
    """The arguments of ``open_recording``."""

    path: str
    events_topic: str | None
    image_topic: str | None
    sensor: tuple[int, int]


class Labelled(NamedTuple):
    t_ns: int
    picture: NDArray[np.uint8]
    labels: Labels


def write(
    folder: Path, source: Source, classes: Sequence[str], credit: str, instants: Iterable[Labelled]
) -> tuple[int, int]:
    """Returns how many pictures and boxes it wrote. A picture's name is its time."""
    (folder / "images").mkdir(parents=True)
    images: list[dict[str, Any]] = []
    boxes: list[dict[str, Any]] = []
    for t_ns, picture, labels in instants:
        name, (width, height) = f"images/{t_ns:019d}.png", source.sensor
        (folder / name).write_bytes(cv2.imencode(".png", picture[..., ::-1])[1].tobytes())
        images.append({"id": len(images) + 1, "file_name": name, "width": width, "height": height})
        for (x1, y1, x2, y2), class_id, ignored in zip(*labels, strict=True):
            box = [round(float(value), 1) for value in (x1, y1, x2 - x1, y2 - y1)]
            ids = {"id": len(boxes) + 1, "image_id": len(images), "category_id": int(class_id) + 1}
            boxes.append(
                ids | {"bbox": box, "area": round(box[2] * box[3]), "iscrowd": int(ignored)}
            )
    categories = [{"id": i + 1, "name": name} for i, name in enumerate(classes)]
    coco = {"info": {"description": credit}, "categories": categories}
    (folder / ANNOTATIONS).write_text(json.dumps(coco | {"images": images, "annotations": boxes}))
    (folder / SOURCE).write_text(
        json.dumps({"format": FORMAT_VERSION} | source._asdict(), indent=1)
    )
    return len(images), len(boxes)


def relative_source(source: Source, folder: Path) -> Source:
    """So that the labels and their recording can move together."""
    return source._replace(path=os.path.relpath(Path(source.path).resolve(), folder.resolve()))


def read(path: Path) -> Dataset | None:
    """From one such folder, or from a folder of them."""
    sources = [*path.glob(SOURCE)] or sorted(path.glob(f"*/{SOURCE}"))
    if not sources:
        return None
    takes, classes = zip(*(_take(each.parent) for each in sources), strict=True)
    if len({*classes}) > 1 or len({take.sensor for take in takes}) > 1:
        raise RecordingError(f"the labels under {path} differ in their classes or sensor sizes")
    spec = ModelSpec(VARIANTS["nano"], classes[0], takes[0].sensor, f"the labels {path.name}")
    return Dataset("own labels", spec, list(takes))


def _take(folder: Path) -> tuple[Take, tuple[str, ...]]:
    path = folder / SOURCE
    try:
        fields = json.loads(path.read_bytes())
        if fields.pop("format") > FORMAT_VERSION:
            raise RecordingError(f"{path} is from a later release: upgrade hmnet_ros")
        source = Source(**fields)
        recording = open_recording(folder / source.path, *source[1:])
        sensor, path = (recording.width, recording.height), folder / ANNOTATIONS
        classes, labels = _read_coco(json.loads(path.read_bytes()), sensor)
    except RecordingError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise RecordingError(f"cannot read {path}: {cause}") from error
    times_ns, spool = sorted(labels), cache(lambda: Spool(recording))
    take = Take(
        folder.name,
        sensor,
        first_time_ns(recording, recording.path),
        lambda frames, from_ns: spool().since(from_ns, frames),
        np.array(times_ns, np.int64),
        lambda number: labels[times_ns[number]],
    )
    return take, classes


def _read_coco(coco: Any, sensor: tuple[int, int]) -> tuple[tuple[str, ...], dict[int, Labels]]:
    categories = sorted(coco["categories"], key=lambda category: category["id"])
    classes = tuple(category["name"].strip() for category in categories)
    if not classes or len({*classes}) < len(classes):
        raise ValueError("it must name at least one category, and each only once")
    class_of = {category["id"]: i for i, category in enumerate(categories)}
    rows, labels = defaultdict(list), {}
    for box in coco["annotations"]:
        x, y, w, h = map(float, box["bbox"])
        if not (w > 0 and h > 0 and np.isfinite([x, y, w, h]).all()):
            raise ValueError(f"the box {box['bbox']} is not x, y, width and height")
        if box["category_id"] not in class_of:
            raise ValueError(f"a box has the unknown category {box['category_id']}")
        kind = class_of[box["category_id"]], int(box.get("iscrowd") or 0)
        rows[box["image_id"]].append([x, y, x + w, y + h, *kind])
    for image in coco["images"]:
        name, size = image["file_name"], (image["width"], image["height"])
        time = re.search(r"(?<!\d)\d{19}(?!\d)", re.split(r"[/\\]", name)[-1])
        if time is None or int(time[0]) in labels:
            raise ValueError(f"the name {name} must hold a time of its own, in 19 digits")
        if size != sensor:
            raise ValueError(f"{name} is of size {size}, but its events are of {sensor}")
        table = np.array(rows.pop(image["id"], []), float).reshape(-1, 6)
        labels[int(time[0])] = Labels(table[:, :4], table[:, 4].astype(np.int64), table[:, 5] > 0)
    if rows:
        raise ValueError(f"a box belongs to the unknown image {next(iter(rows))}")
    return classes, labels
