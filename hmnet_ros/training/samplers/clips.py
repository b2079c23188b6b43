"""Batches of augmented clips, cut from event recordings around their labels."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterator
from functools import partial
from typing import Any

import cv2
import numpy as np

from hmnet_ros.common.rng import Rng
from hmnet_ros.datasets import Dataset, LabelledSequence
from hmnet_ros.errors import RecordingError
from hmnet_ros.events import MS, STEP_NS, Events, Frame
from hmnet_ros.events.counters import Counters
from hmnet_ros.events.synchronizer import FrameQueue
from hmnet_ros.models.hmnet import WARM_UP_STEPS, HMNet, ModelSpec
from hmnet_ros.training.bptt import Step, TruncatedBptt, z3_is_due
from hmnet_ros.training.distributed import local_elements
from hmnet_ros.training.loading import Batch, Job
from hmnet_ros.training.recipe import Recipe
from hmnet_ros.training.samplers.augmentation import AffineAugmentation
from hmnet_ros.training.samplers.synthetic import SyntheticSampler
from hmnet_ros.training.tasks import HMNET_TASKS

_DISORDER_NS = 20 * MS
"""Events are read this far past each end of a clip, as some files are not quite in order."""


class Clip:
    """An augmented part of a sequence, read whole so that a worker can hand it over."""

    def __init__(
        self,
        sequence: LabelledSequence,
        start_ns: int,
        augmentation: AffineAugmentation,
        spec: ModelSpec,
        recipe: Recipe,
        rng: Rng,
    ) -> None:
        settings = recipe.clips
        self.sensor, self._start_ns, self._step = augmentation.size, start_ns, 0
        edges_ns = start_ns + np.arange(settings.segment_steps * settings.segments + 1) * STEP_NS
        with_frames = spec.uses_frames and not rng.bernoulli(recipe.data.share_without_frames)
        events, frames = _read(sequence, start_ns, int(edges_ns[-1]), with_frames)

        generator = np.random.default_rng(rng.child_seed())
        if len(events) > settings.most_events:
            events = events[generator.random(len(events)) < settings.most_events / len(events)]
        events = events[np.argsort(events.t_ns, kind="stable")]
        self._events = augmentation.events(events, generator)
        self._edges = np.searchsorted(self._events.t_ns, edges_ns)

        self._frames: dict[int, Frame] = {}
        for step, frame in _frames_for_z3(frames, edges_ns[1:].tolist()):
            pixels: Any = cv2.resize(frame.pixels, sequence.sensor)
            pixels = augmentation.picture(pixels, spec.image_mean[0], smooth=True)
            self._frames[step] = Frame(frame.t_ns, pixels)

        self._labels: dict[int, Any] = {}
        dense = HMNET_TASKS[spec.task].dense_labels
        zoom = augmentation.scale * spec.scale(*sequence.sensor)
        label_edges = np.searchsorted(sequence.label_times_ns, edges_ns)
        for step in np.flatnonzero(np.diff(label_edges)).tolist():
            if step % settings.segment_steps >= WARM_UP_STEPS:
                last = label_edges[step + 1] - 1
                self._labels[step] = (
                    augmentation.picture(
                        dense.zoomed(sequence.dense_label(last), zoom), dense.unlabelled
                    )
                    if dense
                    else augmentation.labels(sequence.label(last), settings.least_box)
                )

    def advance(self) -> Step:
        step, self._step = self._step, self._step + 1
        events = self._events[self._edges[step] : self._edges[step + 1]]
        return Step(events, self._start_ns + step * STEP_NS, self._frames.get(step))

    def label(self) -> Any:
        return self._labels.get(self._step - 1)


def _read(
    sequence: LabelledSequence, start_ns: int, end_ns: int, with_frames: bool
) -> tuple[Events, list[Frame]]:
    parts, frames, newest_ns = [], [], sequence.start_ns
    for item in sequence.items(with_frames, start_ns - _DISORDER_NS):
        if isinstance(item, Events):
            parts.append(item[(item.t_ns >= start_ns) & (item.t_ns < end_ns)])
            newest_ns = int(item.t_ns.max(initial=newest_ns))
            if newest_ns > end_ns + _DISORDER_NS:
                break
        elif start_ns <= item.t_ns < end_ns:
            frames.append(item)
    sequence.check_overlap(newest_ns)
    return Events.join(parts), frames


def _frames_for_z3(frames: list[Frame], ends_ns: list[int]) -> Iterator[tuple[int, Frame]]:
    """The frames that inference would choose, each with its step."""
    queue, coming = FrameQueue(Counters()), deque(sorted(frames, key=lambda frame: frame.t_ns))
    for step, end_ns in enumerate(ends_ns):
        while coming and coming[0].t_ns < end_ns:
            queue.add(coming.popleft())
        if z3_is_due(step) and (frame := queue.take(end_ns)):
            yield step, frame


class ClipSampler:
    """A mini-epoch is one batch of clips. Each is placed so that a label lies near its end."""

    def __init__(self, recipe: Recipe, model: HMNet, dataset: Dataset) -> None:
        self._recipe, self._model = recipe, model
        self._elements = local_elements(recipe.optimisation.batch)
        for sequence in dataset.sequences:
            sequence.check_overlap(2**63 - 1)
        self._labels = [
            (sequence, t_ns)
            for sequence in dataset.sequences
            for t_ns in sequence.label_times_ns.tolist()
            if t_ns - sequence.start_ns >= WARM_UP_STEPS * STEP_NS
        ]
        if not self._labels:
            raise RecordingError(f"{dataset.name} has no label past the warm-up of 105 ms")
        self._generated = SyntheticSampler(recipe, model) if recipe.data.generated_share else None
        self.cache_size = self._generated.cache_size if self._generated else 0

    def mini_epoch(self, iteration: int, rng: Rng) -> list[Batch]:
        recipe, steps = self._recipe, self._recipe.clips.segment_steps
        if self._generated and rng.bernoulli(recipe.data.generated_share):
            return self._generated.mini_epoch(iteration, rng)
        seed = rng.child_seed()
        jobs = [Job(partial(self._clip, Rng(f"{seed} {element}"))) for element in self._elements]
        bptt = TruncatedBptt(self._model, recipe.loss, jobs, list, steps)
        supervised = range(WARM_UP_STEPS, steps)
        return [bptt.next_segment(supervised) for _ in range(recipe.clips.segments)]

    def _clip(self, rng: Rng) -> Clip:
        settings, spec = self._recipe.clips, self._model.spec
        sequence, label_ns = rng.choice(self._labels)
        segment_ms = settings.segment_steps * STEP_NS // MS
        before_ms = segment_ms * settings.segments - rng.randint(1, segment_ms // 4)
        start_ns = sequence.start_ns + max(0, (label_ns - sequence.start_ns) // MS - before_ms) * MS
        tenths = rng.randint(round(10 / settings.zoom), round(10 * settings.zoom))
        scale = tenths / 10 / spec.scale(*sequence.sensor)
        width, height = (math.ceil(side * settings.crop) for side in spec.sensor)
        augmentation = AffineAugmentation.draw(rng, sequence.sensor, (width, height), scale)
        return Clip(sequence, start_ns, augmentation, spec, self._recipe, rng)
