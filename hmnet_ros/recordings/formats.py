"""Picks the reader for a path."""

from __future__ import annotations

import os
from pathlib import Path

from hmnet_ros.errors import RecordingError
from hmnet_ros.recordings.aedat4 import Aedat4
from hmnet_ros.recordings.bags import Bag
from hmnet_ros.recordings.recording import Recording


def open_recording(
    path: str | os.PathLike[str], events_topic: str | None = None, image_topic: str | None = None
) -> Recording:
    """Open a ROS 2 bag (a folder, ``.mcap`` or ``.db3``), a ROS 1 ``.bag`` or an ``.aedat4``.

    Args:
        path: The file or folder.
        events_topic: Needed only where a bag has several.
        image_topic: By default, the one beside the events. An empty string means no frames.

    Raises:
        RecordingError: If the recording is missing, damaged or ambiguous.
    """
    path = Path(path).expanduser()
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
    if path.suffix.lower() == ".aedat4":
        return Aedat4(path, frames=image_topic != "")
    raise RecordingError(
        f"{path} is not a ROS 2 bag (folder, .mcap, .db3), a .bag or an .aedat4 file"
    )
