"""Picks the reader for a path."""

from __future__ import annotations

import os
from pathlib import Path

from hmnet_ros.errors import RecordingError
from hmnet_ros.recordings.aedat4 import Aedat4
from hmnet_ros.recordings.arrays import Arrays
from hmnet_ros.recordings.bags import Bag
from hmnet_ros.recordings.hdf5 import Hdf5
from hmnet_ros.recordings.prophesee import Prophesee
from hmnet_ros.recordings.recording import Recording

FORMATS = (
    "a ROS 2 bag (folder, .mcap, .db3), "
    "or a .bag, .aedat4, .raw, .dat, .h5, .hdf5, .npy or .npz file"
)


def open_recording(
    path: str | os.PathLike[str],
    events_topic: str | None = None,
    image_topic: str | None = None,
    sensor: tuple[int, int] | None = None,
) -> Recording:
    """Open a recording of any of the ``FORMATS``.

    Args:
        path: The file or folder.
        events_topic: Needed only where a file has several cameras.
        image_topic: By default, the one beside the events. An empty string means no frames.
        sensor: Width and height, for a file that does not give them.

    Raises:
        RecordingError: If the recording is missing, damaged or ambiguous.
    """
    recording = _open(Path(path).expanduser(), events_topic, image_topic, sensor)
    if sensor is not None and tuple(sensor) != (recording.width, recording.height):
        raise RecordingError(
            f"{path} is from a sensor of {recording.width}x{recording.height}, "
            f"not {sensor[0]}x{sensor[1]}"
        )
    return recording


def _open(
    path: Path, events_topic: str | None, image_topic: str | None, sensor: tuple[int, int] | None
) -> Recording:
    if not path.exists():
        raise RecordingError(f"the recording {path} does not exist")
    if path.name == "metadata.yaml":
        path = path.parent
    if path.is_dir() and not (path / "metadata.yaml").exists():
        raise RecordingError(
            f"{path} has no metadata.yaml: name a bag's folder, or its .mcap or .db3 file"
        )
    if path.is_dir() or path.suffix in (".mcap", ".db3", ".bag"):
        return Bag(path, events_topic, image_topic)
    suffix, frames = path.suffix.lower(), image_topic != ""
    if suffix == ".aedat4":
        return Aedat4(path, frames)
    if suffix in (".raw", ".dat"):
        return Prophesee(path, sensor)
    if suffix in (".h5", ".hdf5"):
        return Hdf5(path, events_topic, frames, sensor)
    if suffix in (".npy", ".npz"):
        return Arrays(path, sensor)
    raise RecordingError(f"{path} is not {FORMATS}")
