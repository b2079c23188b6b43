"""Picks the reader for a path."""

from __future__ import annotations

import os
from pathlib import Path

from hmnet_ros.common.formats import FORMATS, UNITS_NS
from hmnet_ros.errors import RecordingError, SettingError
from hmnet_ros.recordings.columns import ColumnFile
from hmnet_ros.recordings.recording import Recording


def open_recording(
    path: str | os.PathLike[str],
    events_topic: str | None = None,
    image_topic: str | None = None,
    sensor: tuple[int, int] | None = None,
    time_unit: str | None = None,
) -> Recording:
    """Open a recording of any of the ``FORMATS``.

    Args:
        path: The file or folder.
        events_topic: Needed only where a file has several cameras.
        image_topic: By default, this camera's own. An empty string means no frames.
        sensor: Width and height, for a file that does not give them.
        time_unit: ``s``, ``ms``, ``us`` or ``ns``, for a NumPy, HDF5 or text file.

    Raises:
        RecordingError: If the recording is missing, unreadable or ambiguous.
        SettingError: If ``time_unit`` is unknown, or the file states its own.
    """
    if time_unit not in (None, *UNITS_NS):
        raise SettingError(f"time_unit must be one of {', '.join(UNITS_NS)}, not {time_unit!r}")
    recording = _open(Path(path).expanduser(), events_topic, image_topic, sensor, time_unit)
    if time_unit and not isinstance(recording, ColumnFile):
        raise SettingError(f"the format of {path} fixes its time unit: leave time_unit out")
    if sensor is not None and tuple(sensor) != (recording.width, recording.height):
        raise RecordingError(
            f"{path} is from a sensor of {recording.width}x{recording.height}, "
            f"not {sensor[0]}x{sensor[1]}"
        )
    return recording


def _open(
    path: Path,
    events_topic: str | None,
    image_topic: str | None,
    sensor: tuple[int, int] | None,
    time_unit: str | None,
) -> Recording:
    """Each reader is imported only for its own files, as some of their libraries load slowly."""
    if not path.exists():
        raise RecordingError(f"the recording {path} does not exist")
    if path.name == "metadata.yaml":
        path = path.parent
    suffix, frames = "" if path.is_dir() else path.suffix.lower(), image_topic != ""
    if suffix == ".aedat4" or (suffix == ".aedat" and _starts_with(path, b"#!AER-DAT4")):
        from hmnet_ros.recordings.aedat4 import Aedat4

        return Aedat4(path, events_topic, image_topic)
    if suffix in (".aedat", ".aedat2"):
        from hmnet_ros.recordings.aedat2 import Aedat2

        return Aedat2(path, sensor)
    if suffix in (".raw", ".dat"):
        from hmnet_ros.recordings.prophesee import Prophesee

        return Prophesee(path, sensor)
    if suffix in (".h5", ".hdf5"):
        from hmnet_ros.recordings.hdf5 import Hdf5

        return Hdf5(path, events_topic, frames, sensor, time_unit)
    if suffix in (".npy", ".npz"):
        from hmnet_ros.recordings.arrays import Arrays

        return Arrays(path, sensor, time_unit)
    if suffix in (".txt", ".csv", ".tsv"):
        from hmnet_ros.recordings.tables import Table

        return Table(path, frames, sensor, time_unit)
    from hmnet_ros.recordings.bags import Bag
    from hmnet_ros.recordings.storage.parts import ROS1_ENDINGS, ROS2_ENDINGS

    if path.is_dir() or path.name.endswith(ROS1_ENDINGS + ROS2_ENDINGS):
        return Bag(path, events_topic, image_topic)
    raise RecordingError(f"{path} is not {FORMATS}")


def _starts_with(path: Path, magic: bytes) -> bool:
    with path.open("rb") as file:
        return file.read(len(magic)) == magic
