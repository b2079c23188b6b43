"""Saves a simulated sequence as a ROS 2 bag, with its labels beside the bag's own files."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from hmnet_ros.common.files import written_whole
from hmnet_ros.common.formats import STORAGES
from hmnet_ros.events import SECOND, Events, Frame
from hmnet_ros.events.messages import CAMERA_INFO, camera_info, deserialise, header_of
from hmnet_ros.recordings.recording import (
    DRIVER_TOPICS,
    IMAGE_TOPIC,
    BagMessage,
    BagTopic,
    as_bag_messages,
)
from hmnet_ros.recordings.storage.writer import write_bag
from hmnet_ros.simulation.filming import SimulatedSequence, SimulatedStep
from hmnet_ros.simulation.world.camera import MovingCamera
from hmnet_ros.simulation.world.scene import CLASSES, SURFACES

FORMAT_VERSION = 1
_INFO_TOPIC = BagTopic("/event_camera/camera_info", CAMERA_INFO, True, 10)
_START_NS = 1_700_000_000 * SECOND
"""To ROS, a stamp of zero means no time at all."""


def export_sequence(sequence: SimulatedSequence, folder: Path, storage: str = STORAGES[0]) -> None:
    """Write the bag, ``labels.json``, and each frame's masks and depth in ``truth/``."""
    camera = sequence.scene.camera
    labels: list[dict[str, object]] = []

    def items(partial: Path) -> Iterator[Events | Frame]:
        (partial / "truth").mkdir()
        for step in sequence.steps():
            yield replace(step.events, t_ns=step.events.t_ns + _START_NS)
            if step.frame is not None:
                yield Frame(step.t_ns + _START_NS, step.frame.pixels)
                view, name = step.view, f"truth/{len(labels):06d}.npz"
                np.savez_compressed(
                    partial / name, tracks=view.tracks, surfaces=view.surfaces, depth_m=view.depth_m
                )
                labels.append(
                    {
                        "t_ns": step.t_ns + _START_NS,
                        "truth": name,
                        "objects": _objects(sequence, step),
                    }
                )

    with written_whole(folder) as partial:
        messages = as_bag_messages(items(partial), camera.width, camera.height)
        messages = _with_calibration(messages, camera)
        write_bag(partial, [*DRIVER_TOPICS, _INFO_TOPIC], messages, storage)
        focal, cx, cy = camera.intrinsics
        about = {
            "format": FORMAT_VERSION,
            "camera": {
                "width": camera.width,
                "height": camera.height,
                "focal": focal,
                "cx": cx,
                "cy": cy,
            },
            "classes": CLASSES,
            "surfaces": SURFACES,
            "frames": labels,
        }
        (partial / "labels.json").write_text(json.dumps(about))


def export_items(
    items: Iterable[Events | Frame],
    sensor: tuple[int, int],
    folder: Path,
    storage: str = STORAGES[0],
) -> None:
    """Write a stream that starts at time 0 as a bag, without labels."""
    later = (replace(item, t_ns=item.t_ns + _START_NS) for item in items)  # type: ignore[arg-type]
    with written_whole(folder) as partial:
        write_bag(partial, DRIVER_TOPICS, as_bag_messages(later, *sensor), storage)


def _objects(sequence: SimulatedSequence, step: SimulatedStep) -> list[dict[str, object]]:
    view, camera = step.view, sequence.scene.camera
    boxes = np.clip(view.boxes, 0, [camera.width, camera.height] * 2).round(2).tolist()
    return [
        {
            "track": i + 1,
            "class_id": int(sequence.scene.class_ids[i]),
            "box": boxes[i],
            "visible": round(float(view.visible[i]), 3),
            "centre_m": view.centres_m[i].round(3).tolist(),
        }
        for i in np.flatnonzero(view.visible).tolist()
    ]


def _with_calibration(messages: Iterator[BagMessage], camera: MovingCamera) -> Iterator[BagMessage]:
    focal, cx, cy = camera.intrinsics
    for message in messages:
        yield message
        if message.topic == IMAGE_TOPIC:
            header = header_of(deserialise(message.message))
            # To ROS, the middle of the first pixel is at 0.
            info = camera_info(header, camera.width, camera.height, (focal, cx - 0.5, cy - 0.5))
            yield BagMessage(message.arrival_ns, _INFO_TOPIC.name, info)
