"""Which of a bag's topics belong to the event camera."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from hmnet_ros.errors import RecordingError
from hmnet_ros.events.camera import CameraStream
from hmnet_ros.events.messages import IMAGE_TYPES, Header
from hmnet_ros.recordings.recording import BagTopic

_DRIVER_NAMES = ("image_raw", "frame")
"""What libcaer_driver, rpg_dvs_ros and dv-ros2 call a DAVIS's frames."""
_SHARED_NAMES = ("image", "camera/image")
"""What dv-ros calls them. Viewers use the same names for colour renderings of the events."""


def choose_topic(
    path: Path, found: Mapping[str, BagTopic], name: str | None, types: Sequence[str], option: str
) -> BagTopic | None:
    """The topic of that name, or else the only one of these types."""
    fitting = {topic.name: topic for topic in found.values() if topic.type in types}
    return fitting[choose_name(path, fitting, name, option)] if fitting or name else None


def choose_name(path: Path, names: Collection[str], name: str | None, option: str) -> str:
    """The name if it is among these, or the only one of them if none is asked for."""
    if name is None and len(names) == 1:
        return next(iter(names))
    if name is None or name not in names:
        cause = f"has no {option} {name}" if name else "has several cameras"
        raise RecordingError(
            f"{path} {cause}: set {option} to one of: {', '.join(names) or 'none'}"
        )
    return name


def beside(events_topic: str, name: str) -> str:
    """The topic of this name in the events' namespace."""
    namespace, slash, _ = events_topic.rpartition("/")
    return namespace + slash + name


def info_topic(image_topic: str) -> str:
    """The ``camera_info`` that belongs to an image topic, as image_transport names it."""
    return beside(image_topic.removesuffix("/compressed"), "camera_info")


def frame_candidates(events_topic: str, found: Mapping[str, BagTopic]) -> list[BagTopic]:
    """The image topics that are named as the events' driver would name them, the best first."""
    names = (
        beside(events_topic, name + transport)
        for name in (*_DRIVER_NAMES, *_SHARED_NAMES)
        for transport in ("", "/compressed")
    )
    return [found[name] for name in names if name in found and found[name].type in IMAGE_TYPES]


def is_own_frame(
    camera: CameraStream, topic: BagTopic, header: Header, pixels: NDArray[np.uint8]
) -> bool:
    """Whether an image on a candidate topic can be from the sensor that gave the events."""
    if camera.encoding.startswith("evt"):  # Prophesee's sensors take no frames
        return False
    if pixels.ndim == 3 and not topic.name.removesuffix("/compressed").endswith(_DRIVER_NAMES):
        return False
    if header.frame_id and camera.frame_id:
        return header.frame_id == camera.frame_id
    return pixels.shape[1::-1] == camera.sensor
