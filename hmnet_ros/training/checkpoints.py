"""A run's ``checkpoint.pt``, which holds everything that is needed to resume it."""

from __future__ import annotations

import io
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor

from hmnet_ros.common.files import written_whole
from hmnet_ros.errors import ModelError, SettingError, reraise
from hmnet_ros.models.hmnet import VARIANTS, HMNet, ModelSpec
from hmnet_ros.models.weights import Model, build_model, migrated, read_torch_file, stored_specs
from hmnet_ros.training.create_model import NOMINAL_DEPTH_RANGE_M
from hmnet_ros.training.optimiser import Optimiser
from hmnet_ros.training.recipe import Recipe

CHECKPOINT_VERSION = 4
"""Formats 1 and 2 lack the model's spec and the labels' digest. Missing settings are defaults."""


def save_checkpoint(
    path: Path, recipe: Recipe, labels: str, iteration: int, model: Model, optimiser: Optimiser
) -> None:
    content = {
        "format": CHECKPOINT_VERSION,
        "recipe": recipe.settings(),
        "labels": labels,
        "specs": stored_specs(model),
        "iteration": iteration,
        "model": model.state_dict(),
        "optimiser": optimiser.state_dict(),
    }
    torch.save(content, buffer := io.BytesIO())  # writing a file, torch would hide a full disk
    with written_whole(path) as partial:
        partial.write_bytes(buffer.getbuffer())


class Checkpoint:
    """A checkpoint to resume. ``labels`` is the digest of the dataset's present labels.

    Raises:
        SettingError: If the labels or any setting but ``iterations`` differ from the saved ones.
    """

    def __init__(self, path: Path, recipe: Recipe, labels: str) -> None:
        self._path, self._saved, self._lens = path, read_torch_file(path), recipe.scenes.lens
        with self._damage_named():
            if self._saved["format"] > CHECKPOINT_VERSION:
                raise ModelError(f"{path} is from a later release: upgrade hmnet_ros")
            self.iteration: int = self._saved["iteration"]
            settings = Recipe().settings() | self._saved["recipe"]
        for name, value in recipe.settings().items():
            if name != "iterations" and value != settings[name]:
                raise SettingError(
                    f"the run in {path.parent} has {name}={settings[name]!r}: "
                    "give that value to resume it, or name another folder"
                )
        if self._saved.get("labels", labels) != labels:
            raise SettingError(
                f"the labels of {recipe.data.dataset} have changed since the run in "
                f"{path.parent} began: name another folder, and give --start-from to build on "
                "what it learned"
            )

    def model(self, likely: Callable[[], Model]) -> Model:
        """``likely`` gives the best guess at the model, which only the older formats need."""
        guess = None if self._saved["format"] >= 3 else likely()
        with self._damage_named():
            tensors = self._saved["model"]
            model = (
                build_model(self._saved) if guess is None else _resized(guess, tensors, self._lens)
            )
            model.load_state_dict(migrated(tensors, model, self._saved["format"]))
        return model

    def restore(self, optimiser: Optimiser) -> None:
        with self._damage_named():
            optimiser.load_state_dict(self._saved["optimiser"])

    def _damage_named(self) -> AbstractContextManager[None]:
        message = f"{self._path} is not a checkpoint of `hmnet train`"
        caught = RuntimeError, LookupError, TypeError, ValueError
        return reraise(ModelError, message, *caught, cause=False)


def _resized(guess: Model, tensors: Mapping[str, Tensor], lens: float) -> Model:
    """Resize ``guess`` to fit a run of format 1 or 2, whose ``start_from`` may have changed."""
    if not isinstance(guess, HMNet):
        return guess
    arch = guess.spec.architecture
    arch = replace(
        VARIANTS["nano"] if arch.pyramid else arch,  # the bundled were nano in those formats
        readout=len(tensors["backbone.memories.0.readout.norm.bias"]),
        detail=len(tensors.get("backbone.detail.to_fine.norm.bias", ())),
    )
    spec = replace(guess.spec, architecture=arch, lens=lens or guess.spec.lens)
    if spec.depth_range_m == NOMINAL_DEPTH_RANGE_M:
        spec = replace(spec, depth_range_m=ModelSpec.depth_range_m)
    return HMNet(spec)
