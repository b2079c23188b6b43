"""Reads the plain files that datasets are made of: tables of text, and images."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from hmnet_ros.errors import RecordingError, reraise

_PICTURE_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff")


def read_lines(path: Path) -> list[list[str]]:
    """The words of each line that is not blank. Spaces, commas and semicolons separate words."""
    with reraise(RecordingError, f"{path} is not UTF-8 text", UnicodeError, cause=False):
        lines = path.read_text("utf-8-sig").splitlines()
    return [words for line in lines if (words := re.findall(r'[^\s,;"]+', line))]


def read_numbers(path: Path, columns: int) -> NDArray[np.float64]:
    """A table of shape (lines, columns)."""
    failure = f"each line of {path} must hold {columns} numbers"
    with reraise(RecordingError, failure, ValueError, cause=False):
        return np.array([np.array(words, float).reshape(columns) for words in read_lines(path)])


def files_in_order(folder: Path, *suffixes: str) -> list[Path]:
    """A folder's visible files, by the number in their names, with or without leading zeros."""
    found = (path for path in folder.glob("[!.]*") if path.suffix in suffixes)
    return sorted(found, key=lambda path: (len(path.name), path.name))


def read_image(path: Path, colour: bool = True) -> NDArray[np.uint8]:
    """An RGB image, turned upright as its EXIF data say. Without ``colour``, the stored values."""
    pixels = _decode(path, cv2.IMREAD_COLOR if colour else cv2.IMREAD_UNCHANGED)
    return np.asarray(cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB) if colour else pixels, np.uint8)


def read_stored_values(path: Path, size: tuple[int, int], dtype: type[Any]) -> NDArray[Any]:
    """The values of an image of one channel, which must be of this size and type."""
    values = _decode(path, cv2.IMREAD_UNCHANGED)
    if values.ndim != 2 or values.dtype != dtype:
        raise RecordingError(
            f"{path.name} must be a grey picture of {np.iinfo(dtype).bits} bits, without a palette"
        )
    if values.shape[::-1] != size:
        raise RecordingError(f"{path.name} is of size {values.shape[::-1]}, but must be of {size}")
    return values


def _decode(path: Path, mode: int) -> NDArray[Any]:
    data = np.fromfile(path, np.uint8)
    pixels = cv2.imdecode(data, mode) if len(data) else None
    if pixels is None:
        raise RecordingError(f"{path} is damaged, or not a picture that OpenCV can read")
    return pixels


def write_png(path: Path, values: NDArray[Any]) -> None:
    """Write a new file of grey or RGB values, with the folders that lead to it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("xb") as file:
        file.write(cv2.imencode(".png", values[..., ::-1] if values.ndim == 3 else values)[1].data)


def find_pictures(path: Path) -> list[Path]:
    """The picture files at any depth under a folder, except hidden ones."""
    files = (file for file in sorted(path.rglob("*")) if file.suffix.lower() in _PICTURE_SUFFIXES)
    return [f for f in files if not any(p.startswith(".") for p in f.relative_to(path).parts)]
