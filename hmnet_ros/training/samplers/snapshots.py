"""What a detector's image encoder trains on: single instants, at a fraction of a stream's cost."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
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
from hmnet_ros.models.hmnet.snapshot import Surface, advance_surface, blank_surface, is_clear
from hmnet_ros.simulation.sensor import Brightness, Exposure, FrameFault, Noise, SensorParams
from hmnet_ros.training.distributed import own_lanes
from hmnet_ros.training.losses.objectives import snapshot_terms
from hmnet_ros.training.recipe import Recipe
from hmnet_ros.training.samplers.collages import CollageGenerator
from hmnet_ros.training.samplers.synthetic_clips import SyntheticClip, visible_labels

_WINDOWS = ((224, 128), (192, 160), (128, 240))
_WHOLE = (336, 256)
_CLIP_STEPS, _STEPS_A_SHOT = 36, 3
_BATCHES_A_ROUND = 20
_CLIPS_A_LANE = 5
_RIGS = {"drive": 30, "elevated": 30, "drone": 5, "walk": 15, "street": 10, "indoor": 10}
"""Views from above are rare among photographs."""
_MOVING_SHARE = 0.3
"""Of the pictures, which get a poor frame or none. A clear frame is read without its events."""
_CLEAR_SHARE = 0.45
"""Of the generated scenes, those with a clear frame."""


class Snapshot(NamedTuple):
    pixels: NDArray[np.uint8]
    surface: Surface
    labels: Labels
    maps: Any = None


class SnapshotSampler:
    """Each is a frame with the event surface of its time. Either may show nothing."""

    def __init__(self, recipe: Recipe, model: HMNet, dataset: PictureDataset | None) -> None:
        self._recipe, self._model, self._lanes = recipe, model, own_lanes(recipe.batch)
        self._device, self._scenes = next(model.parameters()).device, recipe.scenes(model.spec.lens)
        self._collages = CollageGenerator(dataset) if dataset else None
        self._generated_share = recipe.generated_share if dataset else 1.0
        self._clip = lru_cache(10 * _CLIPS_A_LANE * len(self._lanes))(self._film)

    def round(self, iteration: int, rng: Rng) -> Iterator[dict[str, Tensor]]:
        recipe, spec = self._recipe, self._model.spec
        for number in range(iteration, iteration + _BATCHES_A_ROUND):
            share, seed = recipe.full_size_share_at(number), rng.child_seed()
            if rng.bernoulli(share):  # each costs three windows
                size, lanes, so_far = _WHOLE, self._lanes[::2], number * share / 2
            else:
                size, lanes = rng.choice(_WINDOWS), self._lanes
                so_far = number * (1 - share / 2) / len(_WINDOWS)
            samples = [self.sample(n, so_far, size, Rng(f"{seed} {n}")) for n in lanes]
            pixels = torch.stack([spec.prepare_frame(each.pixels, *size) for each in samples])
            surfaces = torch.from_numpy(np.stack([each.surface for each in samples]))
            yield snapshot_terms(
                self._model,
                (pixels.to(self._device), surfaces.to(self._device)),
                [each.labels for each in samples],
                {i: each.maps for i, each in enumerate(samples) if each.maps},
            )

    def sample(self, lane: int, so_far: float, size: tuple[int, int], rng: Rng) -> Snapshot:
        """``so_far`` counts the batches of this size, by which the supply of clips moves on."""
        generated = rng.bernoulli(self._generated_share)
        if self._collages and not generated and not rng.bernoulli(_MOVING_SHARE):
            collage = self._collages.generate(rng, size, 0)
            view = collage.render(0)
            labels = visible_labels(view.boxes, collage.class_ids, view.visible, size)
            return _standing(SensorParams.draw(rng).focus(view.brightness), labels, rng)
        share = self._generated_share if generated else _MOVING_SHARE * (1 - self._generated_share)
        oldest = int(so_far * share / self._recipe.replays)
        clip = self._clip(lane, oldest + rng.randrange(_CLIPS_A_LANE), size, generated)
        clip = clip.mirrored() if rng.bernoulli(0.5) else clip
        clip = clip.backwards() if rng.bernoulli(0.5) else clip
        maps = (clip.surfaces[-1], clip.depth_m[-1]) if generated else None
        if generated and rng.bernoulli(_CLEAR_SHARE):
            labels = visible_labels(clip.boxes[-1], clip.class_ids, clip.visible[-1], size)
            snapshot = _standing(clip.brightness[-1].astype(np.float32), labels, rng)
        else:
            snapshot = _moving(clip, not rng.bernoulli(self._recipe.share_without_frames), rng)
        return snapshot._replace(maps=maps)

    def _film(
        self, lane: int, number: int, size: tuple[int, int], generated: bool
    ) -> SyntheticClip:
        rng = Rng(f"snapshot {self._recipe.seed} {lane} {number} {size} {generated}")
        if self._collages and not generated:
            collage = self._collages.generate(rng, size, _CLIP_STEPS * STEP_NS / SECOND)
            return SyntheticClip.of(collage, rng, _CLIP_STEPS, _STEPS_A_SHOT)
        (rig,) = rng.choices([*_RIGS], [*_RIGS.values()])
        rig = rig if self._recipe.rig == "any" else self._recipe.rig
        scene = self._scenes(rng.child_seed(), rig=rig, window=size, people=3, duration_s=0.2)
        clip = SyntheticClip.of(scene, rng, _CLIP_STEPS, _STEPS_A_SHOT)
        return clip.in_classes(self._model.spec.classes)


def _standing(brightness: Brightness, labels: Labels, rng: Rng) -> Snapshot:
    light = np.float32(rng.log_uniform(0.1, 2.5) if rng.bernoulli(0.25) else 1)
    pixels = Exposure(rng, brightness).develop(brightness * light)
    return Snapshot(pixels, _surface(None, brightness, pixels, rng), labels)


def _moving(clip: SyntheticClip, poor_frame: bool, rng: Rng) -> Snapshot:
    """The end of a clip, with a poor frame or none."""
    brightness, events = clip.brightness[-1].astype(np.float32), clip.events
    if rng.bernoulli(0.3):  # a less sensitive sensor
        lots = np.random.default_rng(rng.child_seed()).random(len(events), np.float32)
        events = events[np.flatnonzero(lots < rng.log_uniform(0.1, 1))]
    if rng.bernoulli(0.15):
        events = _shaken(events, clip.duration_ns, rng)
    pixels = np.zeros(brightness.shape, np.uint8)
    if poor_frame:
        pixels = Exposure(rng, brightness).develop(FrameFault(rng).spoil(brightness))
    lately = events[np.searchsorted(events.t_ns, clip.duration_ns // 2) :]
    objects = clip.boxes[-1], clip.class_ids, clip.visible[-1], clip.sensor
    surface = _surface(events, brightness, pixels, rng)
    return Snapshot(pixels, surface, visible_labels(*objects, lately, poor_frame))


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
    """At the end of a clip's events, with fresh noise. Beside a clear frame it is blank."""
    blank = blank_surface(*brightness.shape[::-1])
    if is_clear(frame):
        return blank
    edges_ns = np.arange(0, _CLIP_STEPS + 1, _STEPS_A_SHOT) * STEP_NS
    sources = [] if events is None else [events]
    if rng.bernoulli(0.8 if sources else 0.4):
        sources.append(Noise(rng, brightness).between(0, edges_ns[-1]))
    total = blank
    for source in sources:
        surface = blank
        for first, past in pairwise(np.searchsorted(source.t_ns, edges_ns)):
            surface = advance_surface(surface, source[first:past], _STEPS_A_SHOT * STEP_NS)
        total = total + surface
    return total
