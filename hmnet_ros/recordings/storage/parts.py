"""Finds the files of a bag, and opens each by its kind."""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import Path

import yaml

from hmnet_ros.errors import RecordingError
from hmnet_ros.recordings.storage.base import Storage
from hmnet_ros.recordings.storage.compression import unpack_file
from hmnet_ros.recordings.storage.mcap import Mcap
from hmnet_ros.recordings.storage.ros1 import Ros1
from hmnet_ros.recordings.storage.sqlite import Sqlite

ROS1_ENDINGS = (".bag", ".bag.active")
ROS2_ENDINGS = (".mcap", ".db3", ".mcap.zstd", ".db3.zstd")
_PART = re.compile(r"(?P<bag>.*?)(?:_(?P<number>\d+))?\.(?:mcap|db3)")


def find_parts(folder: Path) -> tuple[list[Path], str]:
    """A bag's files in order, and what is wrong with its folder, if anything."""
    try:
        about = yaml.safe_load((folder / "metadata.yaml").read_bytes())
        names = about["rosbag2_bagfile_information"]["relative_file_paths"]
        if parts := [folder / Path(name).name for name in names]:
            return parts, ""
        fault = "has a metadata.yaml that names no file"
    except FileNotFoundError:
        fault = "has no metadata.yaml"
    except (yaml.YAMLError, KeyError, TypeError):
        fault = "has a damaged metadata.yaml"
    found: dict[tuple[str, int], Path] = {}
    for path in sorted(folder.iterdir()):  # a file comes before its half-written .zstd
        part = _PART.fullmatch(path.name.removesuffix(".zstd"))
        if part and not path.name.startswith("._"):  # as macOS leaves them
            found.setdefault((part["bag"], int(part["number"] or -1)), path)
    if not found:
        raise RecordingError(
            f"{folder} {fault}, and no .mcap or .db3 file: name a bag's folder or a recording"
        )
    numbers = sorted(number for _, number in found)
    if len({bag for bag, _ in found}) > 1 or (numbers[0] < 0 and len(numbers) > 1):
        raise RecordingError(f"{folder} {fault}, and the files of several bags: name one of them")
    if missing := numbers[-1] - numbers[0] + 1 - len(numbers):
        fault += f", and lacks {missing} of its numbered files"
    return [found[key] for key in sorted(found)], fault


def open_part(path: Path, scratch: Callable[[], Path]) -> Storage:
    """``scratch`` makes a folder that lasts as long as the bag is open."""
    if path.suffix == ".zstd":
        unpacked = scratch() / path.stem
        whole = unpack_file(path, unpacked)
        storage = open_part(unpacked, scratch)
        storage.damage = storage.damage if whole else "is cut short"
        return storage
    if path.name.endswith(ROS1_ENDINGS):
        return Ros1(path)
    return Mcap(path) if path.suffix == ".mcap" else Sqlite(path, scratch)
