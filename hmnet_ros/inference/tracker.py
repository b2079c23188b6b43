"""Follows one chosen target from frame to frame."""

from __future__ import annotations

import math
import time
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from hmnet_ros.errors import SettingError
from hmnet_ros.events import MS, SECOND, Events, Frame
from hmnet_ros.events.data import check_sensor
from hmnet_ros.geometry.boxes import check_box
from hmnet_ros.inference.backends.network import Floats
from hmnet_ros.inference.engine import check_threshold
from hmnet_ros.inference.loading import load_tracker_network
from hmnet_ros.models.ceutrack.architecture import SEARCH, TEMPLATE
from hmnet_ros.models.ceutrack.crops import Box, Crop, clip_box
from hmnet_ros.models.zoo import ModelName

TrackState = Literal["waiting", "tracking", "lost"]

_PATIENCE_NS = SECOND
"""A target that stays lost for longer is given up: what shows there later is something else."""
_SIZE_MEMORY_NS = 60 * MS
_RECOVERY = 1.5
"""A lost target is found again at this many times the score at which it was lost."""


@dataclass(frozen=True, eq=False)
class Track:
    """The target in one frame."""

    task: ClassVar[str] = "tracking"
    t_ns: int
    box: Box
    """x1, y1, x2, y2 in the sensor's pixels. While lost, where it was last seen."""
    score: float
    state: TrackState
    """``waiting`` comes only from a stream that has no target yet."""
    target: int
    """Counts the targets that were started, from 1."""
    detection_id: str = ""
    """That of the detection from which the target was chosen, if it was."""
    class_name: str = ""
    """Likewise."""

    @property
    def lost(self) -> bool:
        return self.state == "lost"


class Tracker:
    """Runs one CEUTrack on one camera. Each frame comes with the events since the frame before.

    Args:
        model: ``track-nano``, or the path of a checkpoint or of an exported folder.
        width: Of the sensor, in pixels. Frames of another size are resized to it.
        height: Likewise.
        device: As for :class:`Perceiver`.
        tuned: Swap in faster operators. False runs the plain torch modules in float32.
        score_threshold: Below it, the target is lost. By default, the model's own. With 0 it never
            is, as in the authors' code.
        threads: As for :class:`Perceiver`.

    Raises:
        ModelError: If the model cannot be had, or it fails its check on the device.
        SettingError: If an argument is out of range.
    """

    def __init__(
        self,
        model: ModelName,
        width: int,
        height: int,
        *,
        device: str = "auto",
        tuned: bool = True,
        score_threshold: float | None = None,
        threads: int | None = None,
    ) -> None:
        self.sensor = int(width), int(height)
        check_sensor(*self.sensor)
        check_threshold(score_threshold)
        self.network = load_tracker_network(model, device, tuned, threads)
        self.spec = spec = self.network.spec
        self.device, self.spent_ns = self.network.device, Counter[str]()
        self.score_threshold = spec.score_threshold if score_threshold is None else score_threshold
        self.last_id = self.non_finite_outputs = 0
        if tuned:
            self._warm_up()
        self.reset()

    def set_threshold(self, score_threshold: float) -> None:
        check_threshold(score_threshold)
        self.score_threshold = score_threshold

    def reset(self, *, last_id: int | None = None) -> None:
        """Forget the target. With ``last_id``, the next target gets the number after it."""
        self.last_id = self.last_id if last_id is None else last_id
        self._seen: Track | None = None
        self._lost = False

    def start(self, frame: Frame, events: Events, box: ArrayLike) -> Track:
        """Take what lies in this box (x1, y1, x2, y2) as the target, instead of any other.

        Raises:
            SettingError: If the box is empty or off the sensor. An earlier target then stays.
        """
        corners = np.array(check_box(box, self.sensor))
        crop = Crop(self.spec.architecture, corners, TEMPLATE, self.sensor)
        self._template = self.network.template(*self._inputs(crop, frame, events))
        self.last_id += 1
        return self._see(Track(frame.t_ns, corners, 1.0, "tracking", self.last_id))

    def update(self, frame: Frame, events: Events) -> Track:
        """Look for the target near where it was last seen."""
        seen = self._seen
        if seen is None:
            raise SettingError("the tracker has no target: call start() first")
        score = 0.0
        if not self._lost or 0 <= frame.t_ns - seen.t_ns <= _PATIENCE_NS:
            crop = Crop(self.spec.architecture, seen.box, SEARCH, self.sensor)
            maps = self._maps(crop, frame, events)
            if np.isfinite(maps).all():
                box, score = crop.locate(maps)
                if score >= self.score_threshold * (_RECOVERY if self._lost else 1):
                    box = clip_box(self._steadied(box, seen, frame.t_ns), self.sensor)
                    return self._see(Track(frame.t_ns, box, score, "tracking", seen.target))
            else:
                self.non_finite_outputs += 1
        self._lost = True
        return Track(frame.t_ns, seen.box.copy(), score, "lost", seen.target)

    def _steadied(self, box: Box, seen: Track, t_ns: int) -> Box:
        """Sizes change slowly, so the new one is blended in. The release does not do that."""
        if self.spec.architecture.released:
            return box
        kept = math.exp(-max(t_ns - seen.t_ns, 10 * MS) / _SIZE_MEMORY_NS)
        surplus = kept * ((box[2:] - box[:2]) - (seen.box[2:] - seen.box[:2])) / 2
        return box + np.concatenate([surplus, -surplus])

    def _see(self, track: Track) -> Track:
        self._seen, self._lost = replace(track, box=track.box.copy()), False
        return track

    def _maps(self, crop: Crop, frame: Frame, events: Events) -> Floats:
        inputs, started_ns = self._inputs(crop, frame, events), time.perf_counter_ns()
        maps = self.network.search(self._template, *inputs)[0]
        self.spent_ns["search"] += time.perf_counter_ns() - started_ns
        return maps

    def _inputs(self, crop: Crop, frame: Frame, events: Events) -> list[Floats]:
        pixels: NDArray[Any] = frame.pixels
        if pixels.shape[1::-1] != self.sensor:
            pixels = cv2.resize(pixels, self.sensor)
        return [crop.normalised(crop.patch(pixels))[None], crop.voxels(events)[None]]

    def _warm_up(self) -> None:
        """Track in seeded noise. Afterwards, nothing is left to compile."""
        rng = np.random.default_rng(0)
        frame = Frame(0, rng.integers(256, size=self.sensor[::-1], dtype=np.uint8))
        events = Events.random(rng, 20_000, (0, 40 * MS), self.sensor)
        box = self.start(frame, events, (0, 0, *(-(-side // 4) for side in self.sensor))).box
        self.last_id = 0
        self._maps(Crop(self.spec.architecture, box, SEARCH, self.sensor), frame, events)
