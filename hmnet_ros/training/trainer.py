"""The training loop, its checkpoints and its log."""

from __future__ import annotations

import json
import time
from dataclasses import asdict
from pathlib import Path

import torch
from tqdm import tqdm

from hmnet_ros.errors import ModelError, SettingError
from hmnet_ros.files import refuse_existing, written_whole
from hmnet_ros.inference.devices import choose_device
from hmnet_ros.models.ceutrack import CEUTrack
from hmnet_ros.models.weights import read_torch_file, save_weights
from hmnet_ros.simulation.chance import Chance
from hmnet_ros.training.first_model import first_model
from hmnet_ros.training.optimiser import Optimiser
from hmnet_ros.training.recipe import Recipe
from hmnet_ros.training.segments import Segments
from hmnet_ros.training.tracking.pairs import Pairs

CHECKPOINT_VERSION = 1


class Trainer:
    """One run, kept in a folder. It goes on from the folder's checkpoint where there is one.

    A run is a series of rounds. A round's data derive from the number of its first iteration, so a
    resumed run equals an unbroken one.
    """

    def __init__(self, recipe: Recipe, folder: Path, device: str = "auto") -> None:
        self.recipe, self.iteration = recipe, 0
        self.weights_path = folder / "model.safetensors"
        self._checkpoint, self._log = folder / "checkpoint.pt", folder / "log.jsonl"
        self._rank = torch.distributed.get_rank() if torch.distributed.is_initialized() else 0
        self._device = choose_device(device)
        torch.manual_seed(recipe.seed)
        self.model = first_model(recipe).to(self._device).train()
        self._data = (
            Pairs(recipe, self.model, self._rank)
            if isinstance(self.model, CEUTrack)
            else Segments(recipe, self.model, self._rank)
        )
        self._optimiser = Optimiser(self.model)
        if self._checkpoint.exists():
            self._resume()
        else:
            refuse_existing(self.weights_path)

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
        own = Chance(f"{recipe.seed} {self.iteration} {self._rank}")
        losses, history = self._data.round(self.iteration, shared, own), []
        while self.iteration < recipe.iterations:
            with torch.autocast(self._device.type, torch.bfloat16, recipe.precision == "bfloat16"):
                terms = next(losses, None)
            if terms is None:
                break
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
        except SettingError:
            raise
        except (RuntimeError, LookupError, TypeError, ValueError) as error:
            raise ModelError(f"{self._checkpoint} is not a checkpoint of `hmnet train`") from error
