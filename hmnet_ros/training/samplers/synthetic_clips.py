"""Short generated clips, and the varied training streams that are played from them."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from itertools import islice, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hmnet_ros.common.rng import Rng
from hmnet_ros.datasets.classes import class_ids
from hmnet_ros.datasets.labels import MIN_VISIBLE, Labels, label_objects
from hmnet_ros.events import STEP_NS, Events, Frame
from hmnet_ros.models.hmnet import ModelSpec
from hmnet_ros.simulation.collage import Collage
from hmnet_ros.simulation.filming import film
from hmnet_ros.simulation.sensor import Exposure, FrameFault, Noise
from hmnet_ros.simulation.world.scene import CLASSES, Scene
from hmnet_ros.training.bptt import Step, z3_is_due
from hmnet_ros.training.tasks import HMNET_TASKS

CLIP_STEPS = 56
_MAP_STRIDE = 4
_STEPS_PER_RENDER = 2
_MIN_EVENTS = (12, 50)
"""Without frames, an object is background below the first count, and ignored below the second."""
_MIN_DIAGONAL = (14, 20)
"""Likewise for its diagonal in pixels. Fainter objects would teach that any speck is a car."""
_RECENT_STEPS = 18
_FRAME_STEPS = (4, 6, 8, 8, 8, 10, 14, 20)
"""The steps between two frames, which give 50 down to 10 frames per second."""
_FAULTY_FRAME_SHARE = 0.15


def subsampled(label: NDArray[Any]) -> NDArray[Any]:
    """Every fourth pixel of a class mask or a depth map."""
    middles = slice(_MAP_STRIDE // 2, None, _MAP_STRIDE)
    return label[middles, middles]


def for_lens(depth_m: NDArray[np.float32], spec: ModelSpec, scene: Scene) -> NDArray[np.float32]:
    """The depth at which a scene would look the same through the model's lens, if it has one."""
    return depth_m * np.float32(spec.focal_px / scene.camera.focal or 1)


def visible_labels(
    boxes: NDArray[np.float64],
    class_ids: NDArray[np.int64],
    visible: NDArray[np.float64],
    sensor: tuple[int, int],
    recent: Events | None = None,
    poor_frame: bool = False,
) -> Labels:
    """The labels of those objects that a model could see.

    Without a clear frame, give the ``recent`` events: an object must then have caused some. With
    ``poor_frame``, one that caused too few is ignored, as the frame may still show it.
    """
    labels = label_objects(boxes, class_ids, visible, sensor, _MIN_DIAGONAL[1], min_side=5)
    seen = np.hypot(*(labels.boxes[:, 2:] - labels.boxes[:, :2]).T) >= _MIN_DIAGONAL[0]
    if recent is not None:
        for i, (x1, y1, x2, y2) in enumerate(labels.boxes.astype(int).tolist()):
            inside = (recent.x >= x1) & (recent.x <= x2) & (recent.y >= y1) & (recent.y <= y2)
            count = np.count_nonzero(inside)
            seen[i] &= poor_frame or count >= _MIN_EVENTS[0]
            labels.ignored[i] |= count < _MIN_EVENTS[1]
    return Labels(labels.boxes[seen], labels.class_ids[seen], labels.ignored[seen])


@dataclass(frozen=True)
class SyntheticClip:
    """Noiseless events, with the brightness and labels of each render."""

    events: Events
    brightness: NDArray[np.float16]
    boxes: NDArray[np.float64]
    visible: NDArray[np.float64]
    surfaces: NDArray[np.uint8]
    depth_m: NDArray[np.float32]
    class_ids: NDArray[np.int64]
    duration_ns: int

    @staticmethod
    def of(
        scene: Scene | Collage,
        rng: Rng,
        steps: int = CLIP_STEPS,
        steps_per_render: int = _STEPS_PER_RENDER,
    ) -> SyntheticClip:
        renders = list(
            islice(film(scene, rng, steps_per_render * STEP_NS), steps // steps_per_render + 1)
        )
        return SyntheticClip(
            Events.join([render.events for render in renders]),
            np.array([render.brightness for render in renders], np.float16),
            np.array([render.view.boxes for render in renders]),
            np.array([render.view.visible for render in renders]),
            np.array([subsampled(render.view.surfaces) for render in renders]),
            np.array([subsampled(render.view.depth_m) for render in renders]),
            scene.class_ids,
            steps * STEP_NS,
        )

    def for_model(self, spec: ModelSpec, scene: Scene) -> SyntheticClip:
        """For a generated scene. Depth is for the model's lens, and classes are the model's own.

        Objects of a class that it lacks are ignored.
        """
        ids = class_ids(CLASSES, spec.classes)[self.class_ids]
        visible = np.where(ids < 0, self.visible.clip(max=MIN_VISIBLE / 2), self.visible)
        depth_m = for_lens(self.depth_m, spec, scene)
        return replace(self, class_ids=ids.clip(0), visible=visible, depth_m=depth_m)

    @property
    def sensor(self) -> tuple[int, int]:
        return self.brightness.shape[2], self.brightness.shape[1]

    def mirrored(self) -> SyntheticClip:
        width = self.sensor[0]
        return replace(
            self,
            events=replace(self.events, x=width - 1 - self.events.x),
            brightness=self.brightness[..., ::-1],
            surfaces=self.surfaces[..., ::-1],
            depth_m=self.depth_m[..., ::-1],
            boxes=self.boxes[..., [2, 1, 0, 3]] * (-1, 1, -1, 1) + (width, 0, width, 0),
        )

    def backwards(self) -> SyntheticClip:
        e = self.events[::-1]
        events = replace(e, t_ns=self.duration_ns - 1 - e.t_ns, p=1 - e.p)
        per_render = ("brightness", "boxes", "visible", "surfaces", "depth_m")
        return replace(
            self, events=events, **{name: getattr(self, name)[::-1] for name in per_render}
        )


class SyntheticSequence:
    """A clip played forwards and backwards in turn, with fresh noise, and frames or none."""

    def __init__(
        self, clip: SyntheticClip, spec: ModelSpec, rng: Rng, share_without_frames: float
    ) -> None:
        self._spec, self._rng, self.sensor = spec, rng, clip.sensor
        clip = clip.mirrored() if rng.bernoulli(0.5) else clip
        # Thinning stands for a less sensitive sensor, and bounds the cost of the busiest scenes.
        max_events = CLIP_STEPS * np.prod(self.sensor) * rng.log_uniform(0.03, 0.2)
        share = min(max_events / max(len(clip.events), 1), rng.choice([1, 1, rng.uniform(0.4, 1)]))
        if share < 1:
            draws = np.random.default_rng(rng.child_seed()).random(len(clip.events), np.float32)
            clip = replace(clip, events=clip.events[np.flatnonzero(draws < share)])
        self._clip, self._step = clip, 0
        first = clip.brightness[0].astype(np.float32)
        self._noise, self._exposure = Noise(rng, first), Exposure(rng, first)
        self._has_frames = spec.uses_frames and not rng.bernoulli(share_without_frames)
        self._fault = FrameFault(rng) if rng.bernoulli(_FAULTY_FRAME_SHARE) else None
        self._frame_steps, self._next_frame = rng.choice(_FRAME_STEPS), 0
        self._frames_end = rng.randint(20, 60) if rng.bernoulli(0.05) else math.inf
        self._windows = self._cut_windows()

    def _cut_windows(self) -> list[Events]:
        noise = self._noise.between(0, CLIP_STEPS * STEP_NS)
        edges = np.arange(CLIP_STEPS + 1) * STEP_NS
        self._edges = np.searchsorted(self._clip.events.t_ns, edges)
        spans = zip(
            pairwise(self._edges), pairwise(np.searchsorted(noise.t_ns, edges)), strict=True
        )
        return [Events.join([self._clip.events[a:b], noise[c:d]]) for (a, b), (c, d) in spans]

    def advance(self) -> Step:
        if self._step and self._step % CLIP_STEPS == 0:
            self._clip = self._clip.backwards()
            self._windows = self._cut_windows()
        start_ns, events = self._step * STEP_NS, self._windows[self._step % CLIP_STEPS]
        frame = self._newest_frame() if self._has_frames and z3_is_due(self._step) else None
        played_ns = self._step // CLIP_STEPS * CLIP_STEPS * STEP_NS
        self._step += 1
        return Step(replace(events, t_ns=events.t_ns + played_ns), start_ns, frame)

    def _newest_frame(self) -> Frame | None:
        """The frame that a ``FrameQueue`` would choose, unless it is lost. No other is exposed."""
        frame_step = self._step - self._step % self._frame_steps
        if not self._next_frame <= frame_step < self._frames_end or self._rng.bernoulli(0.04):
            return None
        self._next_frame = frame_step + 1
        render = abs(frame_step - self._step // CLIP_STEPS * CLIP_STEPS) // _STEPS_PER_RENDER
        brightness = self._clip.brightness[render].astype(np.float32)
        seen = self._fault.spoil(brightness) if self._fault else brightness
        return Frame(frame_step * STEP_NS, self._exposure.develop(seen))

    def label(self) -> Any:
        """The boxes at the end of the last step, or the map that was rendered nearest to it."""
        if dense := HMNET_TASKS[self._spec.task].dense_labels:
            render = ((self._step - 1) % CLIP_STEPS + 1) // _STEPS_PER_RENDER
            return getattr(self._clip, dense.rendered)[render]
        return self._boxes()

    def _boxes(self) -> Labels:
        clip, end = self._clip, (self._step - 1) % CLIP_STEPS + 1
        renders = [end // _STEPS_PER_RENDER, -(-end // _STEPS_PER_RENDER)]
        boxes, visible = clip.boxes[renders].mean(0), clip.visible[renders].min(0)
        recent = clip.events[self._edges[max(0, end - _RECENT_STEPS)] : self._edges[end]]
        if self._has_frames and not self._fault and self._step < self._frames_end:
            return visible_labels(boxes, clip.class_ids, visible, self.sensor)
        return visible_labels(boxes, clip.class_ids, visible, self.sensor, recent, self._has_frames)
