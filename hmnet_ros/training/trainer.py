"""Trains a model on generated scenes, by truncated back-propagation through time."""

from __future__ import annotations

import json
import time
from collections.abc import Iterator
from dataclasses import asdict
from functools import lru_cache
from pathlib import Path
from statistics import fmean

import torch
from torch import Tensor
from tqdm import tqdm

from hmnet_ros.errors import ModelError, SettingError
from hmnet_ros.files import refuse_existing, written_whole
from hmnet_ros.inference.devices import choose_device
from hmnet_ros.inference.tuning import compile_attention
from hmnet_ros.models.hmnet import CYCLE, Images, State, batch_tokens
from hmnet_ros.models.weights import read_torch_file, save_weights
from hmnet_ros.simulation.chance import Chance
from hmnet_ros.simulation.generator import SceneGenerator
from hmnet_ros.simulation.textures import Textures
from hmnet_ros.training.clips import Clip, Stream
from hmnet_ros.training.first_model import first_model
from hmnet_ros.training.objectives import loss_terms, truth
from hmnet_ros.training.optimiser import Optimiser
from hmnet_ros.training.recipe import Recipe

CHECKPOINT_VERSION = 1
_WINDOW = (224, 112)
_SEGMENT_STEPS = 2 * CYCLE
_BATCHES_A_ROUND = 3
"""Batches that take turns, so that consecutive optimiser steps see different scenes."""
_SEGMENTS_A_ROUND = (2, 3, 3, 3, 3, 3, 6)
_SCENES_IN_USE = 200
_MORE_PEOPLE = 3
"""Pedestrians are rarer than cars, and harder to learn, so training scenes have more of them."""


class Trainer:
    """One run, kept in a folder. It goes on from the folder's checkpoint where there is one.

    A run is a series of rounds, each of which starts fresh streams and follows them for some
    segments. All data derive from the iteration number, so a resumed run equals an unbroken one.
    """

    def __init__(self, recipe: Recipe, folder: Path, device: str = "auto") -> None:
        self.recipe, self.iteration = recipe, 0
        self.weights_path = folder / "model.safetensors"
        self._checkpoint, self._log = folder / "checkpoint.pt", folder / "log.jsonl"
        self._rank = torch.distributed.get_rank() if torch.distributed.is_initialized() else 0
        self._device = choose_device(device)
        torch.manual_seed(recipe.seed)
        self.model = first_model(recipe).to(self._device).train()
        if self._device.type == "cpu":
            compile_attention(self.model)
        self._optimiser = Optimiser(self.model)
        if self._checkpoint.exists():
            self._resume()
        else:
            refuse_existing(self.weights_path)
        self._scenes = SceneGenerator(Textures(Path(recipe.imagery) if recipe.imagery else None))
        self._clip = lru_cache(2 * _SCENES_IN_USE)(self._film)

    def run(self) -> None:
        """Train to the end, and write the weights."""
        hidden = True if self._rank else None
        with tqdm(total=self.recipe.iterations, initial=self.iteration, disable=hidden) as progress:
            while self.iteration < self.recipe.iterations:
                progress.set_postfix(self.train_round(), refresh=False)
                progress.update(self.iteration - progress.n)
        if self._rank == 0:
            save_weights(self.model, self.weights_path)

    def train_round(self) -> dict[str, float]:
        """Train one round and save a checkpoint. Returns the mean of each term of the loss."""
        recipe, started = self.recipe, time.monotonic()
        shared = Chance(f"{recipe.seed} {self.iteration}")
        chance = Chance(f"{recipe.seed} {self.iteration} {self._rank}")
        segments = shared.choice(_SEGMENTS_A_ROUND)
        torch.manual_seed(shared.child_seed() + self._rank)  # for dropout
        batches = [
            self._segments(self._streams(shared, chance), chance) for _ in range(_BATCHES_A_ROUND)
        ]
        history = []
        for batch in (batches * segments)[: recipe.iterations - self.iteration]:
            with torch.autocast(self._device.type, torch.bfloat16, recipe.precision == "bfloat16"):
                terms = next(batch)
            torch.stack(list(terms.values())).sum().backward()
            self._optimiser.step(recipe.learning_rate_at(self.iteration))
            self.iteration += 1
            history.append({name: term.item() for name, term in terms.items()})
        means = {
            name: round(sum(h[name] for h in history) / len(history), 4) for name in history[0]
        }
        if self._rank == 0:
            self._save()
            entry = {"iteration": self.iteration, "seconds": round(time.monotonic() - started, 2)}
            with self._log.open("a") as log:
                print(json.dumps(entry | means), file=log)
        return means

    def _streams(self, shared: Chance, own: Chance) -> list[Stream]:
        """A batch. All processes agree on its size, so that none waits for another."""
        recipe = self.recipe
        full_size = shared.happens(2 * recipe.full_size_share * self.iteration / recipe.iterations)
        streams_so_far = self.iteration * recipe.batch / fmean(_SEGMENTS_A_ROUND)
        lanes, oldest, in_use = recipe.batch, int(streams_so_far / recipe.replays), _SCENES_IN_USE
        if full_size:  # each costs four windows
            lanes, oldest, in_use = max(2, lanes // 2), oldest // 4, in_use // 3
        numbers = own.sample(range(oldest, oldest + max(in_use, lanes)), lanes)
        return [Stream(self._clip(number, full_size), self.model.spec, own) for number in numbers]

    def _film(self, number: int, full_size: bool) -> Clip:
        chance = Chance(f"{self.recipe.seed} {self._rank} {number} {full_size}")
        scene = self._scenes.generate(
            chance.child_seed(),
            rig=None if self.recipe.rig == "any" else self.recipe.rig,
            window=None if full_size else _WINDOW,
            lens=self.recipe.lens,
            people=_MORE_PEOPLE,
        )
        return Clip.of(scene, chance)

    def _segments(self, streams: list[Stream], chance: Chance) -> Iterator[dict[str, Tensor]]:
        """The loss of each further segment. State carries over between them; gradients do not."""
        backbone, arch = self.model.backbone, self.model.spec.architecture
        grid = arch.grid(*streams[0].sensor)
        state = backbone.initial_state(len(streams), grid)
        self._step(state, streams)  # so that a segment ends as z3's readout becomes visible
        while True:
            labelled = {chance.randint(9, 12), chance.randint(13, 16), _SEGMENT_STEPS}
            if state.step > 1:
                labelled.add(chance.randint(4, 8))
            readouts, labels = [], []
            for step in range(1, _SEGMENT_STEPS + 1):
                self._step(state, streams)
                if step in labelled:
                    readouts.append(backbone.readouts(state))
                    labels += [truth(stream, self.model.spec) for stream in streams]
            batches = [torch.cat(level) for level in zip(*readouts, strict=True)]
            yield loss_terms(self.model, batches, labels, self.recipe.class_balance)
            state.detach()
            state.table = backbone.event_write.table()

    def _step(self, state: State, streams: list[Stream]) -> None:
        steps = [stream.advance() for stream in streams]
        frames = {lane: step.image for lane, step in enumerate(steps) if step.image is not None}
        images = None
        if frames:
            pixels = torch.stack(list(frames.values())).to(self._device)
            images = Images(pixels, torch.tensor(list(frames), device=self._device))
        _, rows, columns, _ = state.z[0].shape
        events = batch_tokens([step.tokens for step in steps], rows * columns, self._device)
        self.model.backbone.step(state, events, images)

    def _save(self) -> None:
        checkpoint = {
            "format": CHECKPOINT_VERSION,
            "recipe": asdict(self.recipe),
            "iteration": self.iteration,
            "model": self.model.state_dict(),
            "optimiser": self._optimiser.state_dict(),
        }
        with written_whole(self._checkpoint) as partial:
            torch.save(checkpoint, partial)

    def _resume(self) -> None:
        saved = read_torch_file(self._checkpoint)
        try:
            if saved["format"] > CHECKPOINT_VERSION:
                raise ModelError(f"{self._checkpoint} is from a later release: upgrade hmnet_ros")
            for name, value in saved["recipe"].items():
                if name != "iterations" and value != getattr(self.recipe, name):
                    raise SettingError(
                        f"the run in {self._checkpoint.parent} has {name}={value!r}: "
                        "give that value to resume it, or name another folder"
                    )
            self.model.load_state_dict(saved["model"])
            self._optimiser.load_state_dict(saved["optimiser"])
            self.iteration = saved["iteration"]
        except (RuntimeError, LookupError, TypeError, ValueError) as error:
            raise ModelError(f"{self._checkpoint} is not a checkpoint of `hmnet train`") from error
