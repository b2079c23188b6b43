"""What an HMNet trains on with a dataset: augmented clips around its labels."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import cv2
import numpy as np
from torch import Tensor

from hmnet_ros.common.rng import Rng
from hmnet_ros.datasets import Dataset, LabelledSequence
from hmnet_ros.errors import RecordingError
from hmnet_ros.events import MS, STEP_NS, Events, Frame
from hmnet_ros.models.hmnet import CYCLE, WARM_UP_STEPS, HMNet, ModelSpec
from hmnet_ros.training.bptt import Step, TruncatedBptt
from hmnet_ros.training.distributed import own_lanes
from hmnet_ros.training.losses.dense import UNLABELLED
from hmnet_ros.training.recipe import Recipe
from hmnet_ros.training.samplers.augmentation import AffineAugmentation
from hmnet_ros.training.samplers.synthetic import SyntheticSampler

_DISORDER_NS = 20 * MS
"""Events are read this far past each end of a clip, as some files are not quite in order."""


class Clip:
    """One clip of a take, step by step."""

    def __init__(
        self,
        take: LabelledSequence,
        start_ns: int,
        framing: AffineAugmentation,
        spec: ModelSpec,
        recipe: Recipe,
        rng: Rng,
    ) -> None:
        self._take, self._framing, self._spec, self._recipe = take, framing, spec, recipe
        self.sensor, self._start_ns, self._step = framing.size, start_ns, 0
        steps = recipe.segment_steps * recipe.segments
        edges_ns = start_ns + np.arange(steps + 1) * STEP_NS
        with_frames = spec.uses_frames and not rng.bernoulli(recipe.share_without_frames)
        self._frames: dict[int, Frame] = {}
        parts, newest_ns = [], take.start_ns
        for item in take.items(with_frames, start_ns - _DISORDER_NS):
            if isinstance(item, Events):
                parts.append(item[(item.t_ns >= start_ns) & (item.t_ns < edges_ns[-1])])
                newest_ns = int(item.t_ns.max(initial=newest_ns))
                if newest_ns > edges_ns[-1] + _DISORDER_NS:
                    break
            elif item.t_ns >= start_ns:  # it waits for z3's next turn, unless a newer one comes
                step = (item.t_ns - start_ns) // STEP_NS
                self._frames[step + (1 - step) % CYCLE] = item
        take.check_overlap(newest_ns)
        events, generator = Events.join(parts), np.random.default_rng(rng.child_seed())
        if len(events) > recipe.most_events:
            events = events[generator.random(len(events)) < recipe.most_events / len(events)]
        self._events = framing.events(events[np.argsort(events.t_ns, kind="stable")], generator)
        self._edges = np.searchsorted(self._events.t_ns, edges_ns)
        self._label_edges = np.searchsorted(take.label_times_ns, edges_ns)

    def advance(self) -> Step:
        step, self._step = self._step, self._step + 1
        events = self._events[self._edges[step] : self._edges[step + 1]]
        if frame := self._frames.get(step):
            pixels: Any = cv2.resize(frame.pixels, self._take.sensor)
            pixels = self._framing.picture(pixels, self._spec.image_mean[0], smooth=True)
            frame = Frame(frame.t_ns, pixels)
        return Step(events, self._start_ns + step * STEP_NS, frame)

    def truth(self) -> Any:
        first, past = self._label_edges[self._step - 1 : self._step + 1]
        if first == past:
            return None
        if self._spec.task == "detection":
            return self._framing.labels(self._take.label(past - 1), self._recipe.least_box)
        margin = UNLABELLED if self._spec.task == "segmentation" else 0
        return self._framing.picture(self._take.map(past - 1), margin)


class ClipSampler:
    """Each round is one batch of clips. A label that is drawn falls into a clip's last quarter."""

    def __init__(self, recipe: Recipe, model: HMNet, dataset: Dataset) -> None:
        self._recipe, self._model, self._lanes = recipe, model, own_lanes(recipe.batch)
        for take in dataset.takes:
            take.check_overlap(2**63 - 1)
        self._labels = [
            (take, t_ns)
            for take in dataset.takes
            for t_ns in take.label_times_ns.tolist()
            if t_ns - take.start_ns >= WARM_UP_STEPS * STEP_NS
        ]
        if not self._labels:
            raise RecordingError(f"{dataset.name} has no label past the warm-up of 105 ms")
        self._generated = SyntheticSampler(recipe, model) if recipe.generated_share else None

    def round(self, iteration: int, rng: Rng) -> Iterator[dict[str, Tensor]]:
        if self._generated and rng.bernoulli(self._recipe.generated_share):
            yield from self._generated.round(iteration, rng)
            return
        recipe, seed = self._recipe, rng.child_seed()
        lanes = [self._excerpt(Rng(f"{seed} {lane}")) for lane in self._lanes]
        unrolled = TruncatedBptt(self._model, lanes, recipe)
        for _ in range(recipe.segments):
            yield unrolled.segment(recipe.segment_steps, lambda step: step >= WARM_UP_STEPS)

    def _excerpt(self, rng: Rng) -> Clip:
        (take, t_ns), recipe, spec = rng.choice(self._labels), self._recipe, self._model.spec
        segment_ms = recipe.segment_steps * STEP_NS // MS
        before_ms = segment_ms * recipe.segments - rng.randint(1, segment_ms // 4)
        start_ns = take.start_ns + max(0, (t_ns - take.start_ns) // MS - before_ms) * MS
        tenths = rng.randint(round(10 / recipe.zoom), round(10 * recipe.zoom))
        scale = tenths / 10 / spec.scale(*take.sensor)
        width, height = (math.ceil(side * recipe.crop) for side in spec.sensor)
        framing = AffineAugmentation.draw(rng, take.sensor, (width, height), scale)
        return Clip(take, start_ns, framing, spec, recipe, rng)
