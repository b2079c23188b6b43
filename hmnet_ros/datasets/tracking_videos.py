"""Labelled tracking videos, and the generated ones."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hmnet_ros.common.rng import Rng
from hmnet_ros.events import SECOND, Events, Frame
from hmnet_ros.simulation.footage import LIGHTS, SHOT_NS, Footage
from hmnet_ros.simulation.sequence import SimulatedSequence

MIN_PRESENT = 0.25
"""An object that shows less of itself than this is absent."""
_TARGETS_A_DRIVE = 3
_MIN_AREA = 16**2


class Video(NamedTuple):
    name: str
    boxes: NDArray[np.float64]
    """(frames, 4): x, y, width and height, as the benchmarks store them."""
    present: NDArray[np.bool_]
    frames: Callable[[], Iterable[tuple[Frame, Events]]]
    has_events: Callable[[], bool] = lambda: True


def generated_videos(drive: SimulatedSequence) -> Iterator[tuple[str, Video]]:
    """In each light, a few objects from the first frame until they are last seen."""
    shots = round(drive.duration_s * SECOND / SHOT_NS)
    footage = Footage(drive.scene, Rng(f"sensor {drive.seed}"), shots)
    for name, light in LIGHTS.items():
        frames = list(footage.frames(light))
        inputs, (height, width) = [each[:2] for each in frames], frames[0][0].pixels.shape
        visible = np.array([view.visible for _, _, view in frames]).T
        # From 1, as the benchmarks' scorer takes a coordinate of 0 for a missing label.
        boxes = np.array([view.boxes for _, _, view in frames]).clip(1, (width, height) * 2)
        boxes[..., 2:] -= boxes[..., :2]
        clear = (visible[:, 0] > 0.8) & (boxes[0, :, 2:].prod(1) >= _MIN_AREA)
        targets = np.flatnonzero(clear).tolist()
        for target in Rng(drive.seed).sample(targets, min(len(targets), _TARGETS_A_DRIVE)):
            present = visible[target] >= MIN_PRESENT
            end = np.flatnonzero(present)[-1] + 1
            title = f"{name}-{drive.seed}-{target}"
            yield (
                name,
                Video(title, boxes[:end, target], present[:end], partial(iter, inputs[:end])),
            )
