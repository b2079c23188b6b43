"""The files of datasets: text with any line end and separator, and numbered images."""

from __future__ import annotations

import re
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from hmnet_ros.errors import RecordingError


def read_lines(path: Path) -> list[list[str]]:
    """The words of each line that has any."""
    try:
        lines = path.read_text("utf-8-sig").splitlines()
    except UnicodeError as error:
        raise RecordingError(f"{path} is not UTF-8 text") from error
    return [words for line in lines if (words := re.findall(r'[^\s,;"]+', line))]


def read_numbers(path: Path, columns: int) -> NDArray[np.float64]:
    try:
        return np.array([np.array(words, float).reshape(columns) for words in read_lines(path)])
    except ValueError as error:
        raise RecordingError(f"each line of {path} must hold {columns} numbers") from error


def files_in_order(folder: Path, *suffixes: str) -> list[Path]:
    """By the number in their names, whether or not it has leading zeros. None that are hidden."""
    found = (path for path in folder.glob("[!.]*") if path.suffix in suffixes)
    return sorted(found, key=lambda path: (len(path.name), path.name))


def read_image(path: Path, colour: bool = True) -> NDArray[np.uint8]:
    """As RGB, or as it is stored."""
    data, mode = np.fromfile(path, np.uint8), cv2.IMREAD_COLOR if colour else cv2.IMREAD_UNCHANGED
    pixels = cv2.imdecode(data, mode) if len(data) else None
    if pixels is None:
        raise RecordingError(f"{path} is damaged")
    return np.asarray(cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB) if colour else pixels, np.uint8)
