"""A few labelled frames of one scene or video, from which training pairs are drawn."""

from __future__ import annotations

from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hmnet_ros.common.rng import Rng
from hmnet_ros.datasets.tracking import TrackingVideo
from hmnet_ros.events import MS, Events, Frame
from hmnet_ros.simulation.filming import Footage, FrameCondition
from hmnet_ros.simulation.world.scene import Scene

SCENE_S = 1.5
_PER_SCENE, _PER_VIDEO = 3, 8
_MAX_FRAME_GAP = 100


class Keyframe(NamedTuple):
    frame: Frame
    events: Events
    boxes: NDArray[np.float64]
    """(objects, 4), on the sensor."""
    visible: NDArray[np.float64]

    @property
    def sensor(self) -> tuple[int, int]:
        return self.frame.pixels.shape[1], self.frame.pixels.shape[0]


def scene_keyframes(scene: Scene, rng: Rng) -> list[Keyframe]:
    """Instants of a scene, all seen by the same sensor, at a frame rate from 8 to 50 Hz."""
    sensor_seed, keyframes = rng.child_seed(), []
    span_s, interval_ns = rng.uniform(0.3, SCENE_S), int(rng.log_uniform(20, 120) / 3) * MS
    start_s = rng.uniform(0, SCENE_S - span_s)
    for t_s in np.linspace(start_s, start_s + span_s, _PER_SCENE).tolist():
        footage = Footage(scene, Rng(sensor_seed), 3, interval_ns, t_s)
        frame, events, view = next(footage.frames(FrameCondition(3, 1, 1.0)))
        boxes = view.boxes.clip(0, frame.pixels.shape[::-1] * 2)
        keyframes.append(Keyframe(frame, events, boxes, view.visible))
    return keyframes


def video_keyframes(video: TrackingVideo, rng: Rng) -> list[Keyframe]:
    """Frames less than 100 apart, around one in which the target is present."""
    present = video.present & (video.boxes[:, 2:] > 0).all(1) & np.isfinite(video.boxes).all(1)
    if not present.any():
        return []
    first = rng.choice(np.flatnonzero(present).tolist())
    later = range(first + 1, min(first + _MAX_FRAME_GAP, len(present)))
    chosen = {first, *rng.sample(later, min(len(later), _PER_VIDEO - 1))}
    boxes = np.nan_to_num(np.hstack([video.boxes[:, :2], video.boxes[:, :2] + video.boxes[:, 2:]]))
    return [
        Keyframe(frame, events, boxes[i : i + 1], present[i : i + 1].astype(float))
        for i, (frame, events) in enumerate(islice(video.frames(), max(chosen) + 1))
        if i in chosen
    ]
