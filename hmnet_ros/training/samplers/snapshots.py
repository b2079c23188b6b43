"""Batches of single instants, which train the mobile variant's image encoder cheaply."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hmnet_ros.common.rng import Rng
from hmnet_ros.datasets import PictureDataset
from hmnet_ros.datasets.labels import Labels
from hmnet_ros.events import SECOND, STEP_NS, Events
from hmnet_ros.models.hmnet import HMNet
from hmnet_ros.models.hmnet.inputs.snapshot import (
    Surface,
    advance_surface,
    blank_surface,
    brightened,
    is_clear,
)
from hmnet_ros.simulation.collage import Collage
from hmnet_ros.simulation.sensor import Brightness, Exposure, FrameFault, Noise, SensorParams
from hmnet_ros.simulation.world.scene import Scene
from hmnet_ros.training.distributed import local_elements
from hmnet_ros.training.loading import Batch, Job
from hmnet_ros.training.losses.objectives import decoder_terms, snapshot_terms
from hmnet_ros.training.recipe import Recipe
from hmnet_ros.training.samplers.sources import picture_generator, scene_generator
from hmnet_ros.training.samplers.synthetic_clips import (
    SyntheticClip,
    for_lens,
    subsampled,
    visible_labels,
)
from hmnet_ros.training.tasks import HMNET_TASKS

_CROPS = ((224, 128), (192, 160), (128, 240))
_WHOLE = (336, 256)
_CLIP_STEPS, _STEPS_PER_RENDER = 36, 3
_MINI_EPOCH_BATCHES = 20
_POOL_SIZE = 5
"""Each batch element draws from this many clips of its own, which are replaced one by one."""
_RIGS = {"drive": 30, "elevated": 30, "drone": 5, "walk": 15, "street": 10, "indoor": 10}
"""How often each rig is drawn. Views from above are favoured, as photographs seldom show them."""
_MOVING_SHARE = 0.3
"""The share of pictures that get events, and a poor frame or none. The rest are clear frames."""
_DECODER_RIGS = {"drive": 66, "elevated": 10, "drone": 1, "walk": 11, "street": 9, "indoor": 3}
_DECODER_MOVING_SHARE = 0.2
"""Those two for the decoder of a map, for which this share holds for generated scenes too."""
_CLEAR_SHARE = 0.45
"""The share of generated scenes that get a clear frame, which is read without its events."""


class Maps(NamedTuple):
    surfaces: NDArray[np.uint8]
    depth_m: NDArray[np.float32]


class Snapshot(NamedTuple):
    pixels: NDArray[np.uint8]
    surface: Surface
    labels: Labels
    maps: Maps | None = None


class SnapshotSampler:
    """A sample is a frame with the event surface of its time. Either of them may be blank."""

    def __init__(self, recipe: Recipe, model: HMNet, dataset: PictureDataset | None) -> None:
        self._recipe, self._model = recipe, model
        self._elements = local_elements(recipe.optimisation.batch)
        self._scenes = scene_generator(recipe.scenes, model.spec.lens > 0)
        self._collages = picture_generator(dataset, model.spec)
        self._dense = HMNET_TASKS[model.spec.task].dense_labels
        self._decodes = bool(self._dense and model.spec.architecture.decoder)
        self._generated_share = recipe.data.generated_share if dataset else 1.0
        self.cache_size = 10 * _POOL_SIZE * len(self._elements)

    def mini_epoch(self, iteration: int, rng: Rng) -> list[Batch]:
        return [self._batch(iteration + i, rng) for i in range(_MINI_EPOCH_BATCHES)]

    def _batch(self, iteration: int, rng: Rng) -> Batch:
        share, seed = self._recipe.full_size_share_at(iteration), rng.child_seed()
        if rng.bernoulli(share):  # each costs as much as three crops
            size, elements, so_far = _WHOLE, self._elements[::2], iteration * share / 2
        else:
            size, elements = rng.choice(_CROPS), self._elements
            so_far = iteration * (1 - share / 2) / len(_CROPS)
        plans = [self._plan(n, so_far, size, Rng(f"{seed} {n}")) for n in elements]

        def loss(results: list[Any]) -> dict[str, Tensor]:
            pairs = zip(plans, results, strict=True)
            return self._loss([finish(result) for (_, finish), result in pairs], size)

        return Batch([job for job, _ in plans], loss)

    def _loss(self, samples: list[Snapshot], size: tuple[int, int]) -> dict[str, Tensor]:
        spec, device = self._model.spec, next(self._model.parameters()).device
        pixels = torch.from_numpy(np.stack([spec.prepare_frame(s.pixels, *size) for s in samples]))
        surfaces = torch.from_numpy(np.stack([each.surface for each in samples]))
        images = pixels.to(device), surfaces.to(device)
        if self._dense and self._decodes:
            labels = [getattr(each.maps, self._dense.rendered) for each in samples]
            return decoder_terms(self._model, images, labels, self._recipe.loss)
        return snapshot_terms(
            self._model,
            images,
            None if self._dense else [each.labels for each in samples],
            {i: each.maps for i, each in enumerate(samples) if each.maps},
        )

    def _plan(
        self, element: int, so_far: float, size: tuple[int, int], rng: Rng
    ) -> tuple[Job, Callable[[Any], Snapshot]]:
        """One sample's job, and the function that makes the sample from its result.

        ``so_far`` estimates the earlier batches of this size, and sets which clips are in the pool.
        """
        generated = rng.bernoulli(self._generated_share)
        from_clips = 1.0 if generated else _MOVING_SHARE
        from_clips = _DECODER_MOVING_SHARE if self._decodes else from_clips
        if from_clips < 1 and not rng.bernoulli(from_clips):
            return Job(partial(self._still, size, generated, rng)), lambda sample: sample
        share = from_clips * (self._generated_share if generated else 1 - self._generated_share)
        oldest = int(so_far * share / self._recipe.data.replays)
        key = element, oldest + rng.randrange(_POOL_SIZE), size, generated
        job = Job(partial(self._simulate, *key), key)
        return job, partial(self._of_clip, size, generated, rng)

    def _of_clip(
        self, size: tuple[int, int], generated: bool, rng: Rng, clip: SyntheticClip
    ) -> Snapshot:
        clip = clip.mirrored() if rng.bernoulli(0.5) else clip
        clip = clip.backwards() if rng.bernoulli(0.5) else clip
        maps = Maps(clip.surfaces[-1], clip.depth_m[-1]) if generated or self._dense else None
        if generated and not self._decodes and rng.bernoulli(_CLEAR_SHARE):
            labels = visible_labels(clip.boxes[-1], clip.class_ids, clip.visible[-1], size)
            snapshot = _with_clear_frame(clip.brightness[-1].astype(np.float32), labels, rng)
        else:
            poor_frame = not rng.bernoulli(self._recipe.data.share_without_frames)
            snapshot = _with_events(clip, poor_frame, rng)
        return snapshot._replace(maps=maps)

    def _simulate(
        self, element: int, number: int, size: tuple[int, int], generated: bool
    ) -> SyntheticClip:
        rng = Rng(
            f"snapshot {self._recipe.optimisation.seed} {element} {number} {size} {generated}"
        )
        scene = self._scene(size, generated, _CLIP_STEPS * STEP_NS / SECOND, rng)
        clip = SyntheticClip.of(scene, rng, _CLIP_STEPS, _STEPS_PER_RENDER)
        return clip.for_model(self._model.spec, scene) if isinstance(scene, Scene) else clip

    def _scene(
        self, size: tuple[int, int], generated: bool, duration_s: float, rng: Rng
    ) -> Scene | Collage:
        if self._collages and not generated:
            return self._collages.generate(rng, size, duration_s)
        rigs, people = (_DECODER_RIGS, 1 + rng.bernoulli(0.3)) if self._decodes else (_RIGS, 3)
        (rig,) = rng.choices([*rigs], [*rigs.values()])
        rig = rig if self._recipe.scenes.rig == "any" else self._recipe.scenes.rig
        return self._scenes(rng.child_seed(), rig=rig, window=size, people=people, duration_s=0.2)

    def _still(self, size: tuple[int, int], generated: bool, rng: Rng) -> Snapshot:
        """A clear frame from a single render, which costs a fraction of a clip."""
        scene = self._scene(size, generated, 0, rng)
        view = scene.render(0)
        labels = visible_labels(view.boxes, scene.class_ids, view.visible, size)
        snapshot = _with_clear_frame(SensorParams.draw(rng).focus(view.brightness), labels, rng)
        if not self._dense:
            return snapshot
        depth_m = subsampled(view.depth_m)
        if isinstance(scene, Scene):
            depth_m = for_lens(depth_m, self._model.spec, scene)
        pixels = snapshot.pixels if snapshot.surface.any() else brightened(snapshot.pixels)
        return snapshot._replace(pixels=pixels, maps=Maps(subsampled(view.surfaces), depth_m))


def _with_clear_frame(brightness: Brightness, labels: Labels, rng: Rng) -> Snapshot:
    light = np.float32(rng.log_uniform(0.1, 2.5) if rng.bernoulli(0.25) else 1)
    pixels = Exposure(rng, brightness).develop(brightness * light)
    return Snapshot(pixels, _surface(None, brightness, pixels, rng), labels)


def _with_events(clip: SyntheticClip, poor_frame: bool, rng: Rng) -> Snapshot:
    """The end of a clip, with a poor frame or none."""
    brightness, events = clip.brightness[-1].astype(np.float32), clip.events
    if rng.bernoulli(0.3):  # a less sensitive sensor
        draws = np.random.default_rng(rng.child_seed()).random(len(events), np.float32)
        events = events[np.flatnonzero(draws < rng.log_uniform(0.1, 1))]
    if rng.bernoulli(0.15):
        events = _shaken(events, clip.duration_ns, rng)
    pixels = np.zeros(brightness.shape, np.uint8)
    if poor_frame:
        pixels = Exposure(rng, brightness).develop(FrameFault(rng).spoil(brightness))
    recent = events[np.searchsorted(events.t_ns, clip.duration_ns // 2) :]
    objects = clip.boxes[-1], clip.class_ids, clip.visible[-1], clip.sensor
    surface = _surface(events, brightness, pixels, rng)
    return Snapshot(pixels, surface, visible_labels(*objects, recent, poor_frame))


def _shaken(events: Events, end_ns: int, rng: Rng) -> Events:
    """As if the last part of the motion had gone to and fro, like that of a carried camera."""
    span_ns = rng.randint(5, 14) * STEP_NS
    forth = events[np.searchsorted(events.t_ns, end_ns - span_ns) :]
    back = replace(forth, t_ns=2 * end_ns - span_ns - 1 - forth.t_ns, p=1 - forth.p)[::-1]
    passes = [(forth, back)[n % 2] for n in range(end_ns // span_ns + 1)]
    return Events.join([replace(e, t_ns=e.t_ns - n * span_ns) for n, e in enumerate(passes)][::-1])


def _surface(
    events: Events | None, brightness: Brightness, frame: NDArray[np.uint8], rng: Rng
) -> Surface:
    """The event surface at a clip's end, with fresh noise. Beside a clear frame it is blank."""
    blank = blank_surface(*brightness.shape[::-1])
    if is_clear(frame):
        return blank
    edges_ns = np.arange(0, _CLIP_STEPS + 1, _STEPS_PER_RENDER) * STEP_NS
    sources = [] if events is None else [events]
    if rng.bernoulli(0.8 if sources else 0.4):
        sources.append(Noise(rng, brightness).between(0, edges_ns[-1]))
    total = blank
    for source in sources:
        surface = blank
        for first, past in pairwise(np.searchsorted(source.t_ns, edges_ns)):
            surface = advance_surface(surface, source[first:past], _STEPS_PER_RENDER * STEP_NS)
        total = total + surface
    return total
