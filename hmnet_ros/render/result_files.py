"""How each task's results are stored: a line of JSON for each, and a file for each map."""

from __future__ import annotations

import io
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from hmnet_ros.common.output_folder import OutputFolder
from hmnet_ros.inference import Depth, Detections, Result, Segmentation, Track
from hmnet_ros.render.painters import Spec

Fields = dict[str, Any]
SaveFile = Callable[[str, bytes], str]
"""Stores a result's own file, given its suffix and content, and returns its relative path."""


def _boxes(result: Detections, classes: Sequence[str], _save: SaveFile) -> Fields:
    return {
        "boxes": result.boxes.astype(float).round(3).tolist(),
        "scores": result.scores.astype(float).round(5).tolist(),
        "class_ids": result.class_ids.tolist(),
        "track_ids": result.track_ids.tolist(),
        "classes": [classes[class_id] for class_id in result.class_ids],
    }


def _labels(result: Segmentation, _classes: Sequence[str], save: SaveFile) -> Fields:
    return {"file": save(".png", cv2.imencode(".png", result.labels)[1].tobytes())}


def _depth(result: Depth, _classes: Sequence[str], save: SaveFile) -> Fields:
    assert result.depth_m is not None
    np.save(buffer := io.BytesIO(), result.depth_m)  # straight to a file, it hides a full disk
    return {"file": save(".npy", buffer.getvalue())}


def _track(result: Track, _classes: Sequence[str], _save: SaveFile) -> Fields:
    box = result.box.round(3).tolist() if result.state == "tracking" else None
    return {"state": result.state, "box": box, "score": round(result.score, 5)}


class ResultFormat(NamedTuple):
    name: str
    """The stem of the ``.jsonl`` and ``.mp4`` files, and the name of the folder of maps."""
    fields: Callable[[Any, Sequence[str], SaveFile], Fields]
    """Gives the JSON fields of a result, from the result and the model's classes."""
    in_metres: bool = False
    """Whether the results can be stored only once the model has the focal length that it needs."""


RESULT_FORMATS = {
    "detection": ResultFormat("detections", _boxes),
    "segmentation": ResultFormat("labels", _labels),
    "depth": ResultFormat("depth", _depth, in_metres=True),
    "tracking": ResultFormat("track", _track),
}


@contextmanager
def result_files(output: OutputFolder, spec: Spec) -> Iterator[Callable[[Result], None]]:
    """Yields the function that stores each of one task's results."""
    stored, numbers = RESULT_FORMATS[spec.task], count()

    def save_file(suffix: str, content: bytes) -> str:
        path = f"{stored.name}/{next(numbers):06d}{suffix}"
        output.new_file(path).write_bytes(content)
        return path

    def store(result: Result) -> None:
        fields = stored.fields(result, spec.classes, save_file)
        print(json.dumps({"t_ns": result.t_ns} | fields), file=lines)

    with output.new_file(f"{stored.name}.jsonl").open("w") as lines:
        yield store


def listed_maps(lines_path: Path) -> Iterator[str]:
    """The files of the maps that an earlier run's ``.jsonl`` names."""
    with suppress(OSError, ValueError, TypeError), lines_path.open("rb") as lines:
        for fields in map(json.loads, lines):
            if list(fields) != ["t_ns", "file"]:
                return
            yield str(fields["file"])
