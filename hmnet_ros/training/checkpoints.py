"""A run's ``checkpoint.pt``: all that it takes to go on."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path

import torch

from hmnet_ros.errors import ModelError, SettingError
from hmnet_ros.files import written_whole
from hmnet_ros.models.hmnet import HMNet
from hmnet_ros.models.weights import Model, read_torch_file
from hmnet_ros.training.optimiser import Optimiser
from hmnet_ros.training.recipe import Recipe

CHECKPOINT_VERSION = 2
"""Format 1 has fewer settings. Those that it lacks had their defaults."""


def save_checkpoint(
    path: Path, recipe: Recipe, iteration: int, model: Model, optimiser: Optimiser
) -> None:
    content = {
        "format": CHECKPOINT_VERSION,
        "recipe": asdict(recipe),
        "iteration": iteration,
        "model": model.state_dict(),
        "optimiser": optimiser.state_dict(),
    }
    with written_whole(path) as partial:
        torch.save(content, partial)


class Checkpoint:
    """Raises :class:`SettingError` if it is of another recipe, but for the number of iterations."""

    def __init__(self, path: Path, recipe: Recipe) -> None:
        self._path, self._saved = path, read_torch_file(path)
        with self._damage_named():
            if self._saved["format"] > CHECKPOINT_VERSION:
                raise ModelError(f"{path} is from a later release: upgrade hmnet_ros")
            self.iteration: int = self._saved["iteration"]
            settings = asdict(Recipe()) | self._saved["recipe"]
        for name, value in asdict(recipe).items():
            if name != "iterations" and value != settings[name]:
                raise SettingError(
                    f"the run in {path.parent} has {name}={settings[name]!r}: "
                    "give that value to resume it, or name another folder"
                )

    def model(self, first: Model) -> Model:
        """In the run's own sizes, as its ``start_from`` may have others in a later release."""
        with self._damage_named():
            tensors, model = self._saved["model"], first
            if isinstance(first, HMNet):
                sizes = replace(
                    first.spec.architecture,
                    readout=len(tensors["backbone.memories.0.readout.norm.bias"]),
                    detail=len(tensors.get("backbone.detail.to_fine.norm.bias", ())),
                )
                model = HMNet(replace(first.spec, architecture=sizes))
            model.load_state_dict(tensors)
        return model

    def restore(self, optimiser: Optimiser) -> None:
        with self._damage_named():
            optimiser.load_state_dict(self._saved["optimiser"])

    @contextmanager
    def _damage_named(self) -> Iterator[None]:
        try:
            yield
        except (RuntimeError, LookupError, TypeError, ValueError) as error:
            raise ModelError(f"{self._path} is not a checkpoint of `hmnet train`") from error
