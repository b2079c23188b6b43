"""The training loop, its checkpoints and its log."""

from __future__ import annotations

import time
from collections import defaultdict
from contextlib import closing
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

import torch
from torch import nn
from tqdm import tqdm

from hmnet_ros.common.files import refuse_existing
from hmnet_ros.common.rng import Rng
from hmnet_ros.datasets import LAYOUTS, Dataset, PictureDataset, find_dataset
from hmnet_ros.errors import SettingError, TrainingError
from hmnet_ros.evaluation import protocols
from hmnet_ros.inference import Perceiver
from hmnet_ros.inference.backends.cpu import compile_attention
from hmnet_ros.inference.backends.depthwise import compile_depthwise
from hmnet_ros.inference.devices import choose_device
from hmnet_ros.models.ceutrack import CEUTrack
from hmnet_ros.models.hmnet import HMNet
from hmnet_ros.models.weights import Model, load_weights, save_weights
from hmnet_ros.training import distributed
from hmnet_ros.training.checkpoints import Checkpoint, save_checkpoint
from hmnet_ros.training.create_model import create_model
from hmnet_ros.training.metrics_logger import MetricsLogger
from hmnet_ros.training.optimiser import Optimiser
from hmnet_ros.training.recipe import Recipe
from hmnet_ros.training.samplers.clips import ClipSampler
from hmnet_ros.training.samplers.pairs import PairSampler
from hmnet_ros.training.samplers.snapshots import SnapshotSampler
from hmnet_ros.training.samplers.stills import StillSampler
from hmnet_ros.training.samplers.synthetic import SyntheticSampler

_SHARE_SAVING = 0.02
"""Of the time. A small model is saved after every round, a large one every minute or so."""


class Trainer:
    """One run, kept in a folder. It goes on from the folder's checkpoint where there is one.

    A run is a series of rounds. A round's data derive from the number of its first iteration, so a
    resumed run equals an unbroken one.
    """

    def __init__(self, recipe: Recipe, folder: Path, device: str = "auto") -> None:
        self.recipe, self.iteration = recipe, 0
        self.weights_path, self._checkpoint = folder / "model.safetensors", folder / "checkpoint.pt"
        self._logger, self._leads = MetricsLogger(folder), distributed.rank() == 0
        self._device, self._save_due_s = choose_device(device), 0.0
        dataset = None if recipe.task == "tracking" else _dataset(recipe.dataset, recipe)
        self._validation = _dataset(recipe.validation, recipe, held_out=True)
        torch.manual_seed(recipe.seed)
        self._labels, saved = dataset.digest() if dataset else "", None
        if self._checkpoint.exists():
            saved = Checkpoint(self._checkpoint, recipe, self._labels)
            model, self.iteration = (
                saved.model(lambda: self._likely_model(dataset)),
                saved.iteration,
            )
        else:
            refuse_existing(self.weights_path)
            model = create_model(recipe, dataset)
        self.model = model.to(self._device).train()
        _freeze(model, recipe)
        self._data: PairSampler | SyntheticSampler | ClipSampler | StillSampler | SnapshotSampler
        if isinstance(model, CEUTrack):
            self._data = PairSampler(recipe, model)
        else:
            self._data = _sampler(
                recipe, model, dataset.in_classes(model.spec.classes) if dataset else None
            )
            if self._validation:
                protocols.check_model(model.spec, self._validation)
            if self._device.type == "cpu":
                compile_attention(model)
                compile_depthwise(model)
        self._optimiser = Optimiser(model, recipe.optimiser)
        if saved:
            saved.restore(self._optimiser)

    def _likely_model(self, dataset: Dataset | PictureDataset | None) -> Model:
        """A finished run's weights know its classes, which its labels may since have renumbered."""
        if self.weights_path.exists():
            return load_weights(self.weights_path)
        return create_model(self.recipe, dataset)

    def run(self) -> None:
        """Train to the end, and write the weights."""
        total, hidden = self.recipe.iterations, None if self._leads else True
        with (
            closing(self._logger),
            tqdm(total=total, initial=self.iteration, disable=hidden) as bar,
        ):
            while self.iteration < total:
                bar.set_postfix(self.train_round(), refresh=False)
                bar.update(self.iteration - bar.n)
        if self._leads:
            save_weights(self.model, self.weights_path)

    def train_round(self) -> dict[str, float]:
        """Train one round, and save it if that is due. Returns the mean of each loss term."""
        recipe, started_s, before = self.recipe, time.monotonic(), self.iteration
        torch.manual_seed(Rng(f"{recipe.seed} {before} {distributed.rank()}").child_seed())
        losses = self._data.round(before, Rng(f"{recipe.seed} {before}"))
        history, skipped = defaultdict(list), 0
        while self.iteration < recipe.iterations:
            with torch.autocast(self._device.type, torch.bfloat16, recipe.precision == "bfloat16"):
                terms = next(losses, None)
            if terms is None:
                break
            if terms:  # a segment may hold no label
                torch.stack(list(terms.values())).sum().backward()
            applied = self._optimiser.step(recipe.learning_rate_at(self.iteration))
            self.iteration, skipped = self.iteration + 1, skipped + (not applied)
            for name, term in terms.items() if applied else ():
                history[name].append(term.item())
        self._check_progress(skipped, self.iteration - before)
        means = {name: round(fmean(values), 4) for name, values in history.items()}
        means |= {"skipped": skipped} if skipped else {}
        if self._leads:
            self._record(before, means | {"seconds": round(time.monotonic() - started_s, 2)})
        return means

    def _check_progress(self, skipped: int, steps: int) -> None:
        """Raises :class:`TrainingError` before a diverged model can replace the checkpoint."""
        finite = torch.stack([t.isfinite().all() for t in self.model.state_dict().values()]).all()
        if distributed.averaged(finite.float()) == 1 and 2 * skipped <= steps:
            return
        raise TrainingError(
            f"the run diverged by iteration {self.iteration}: its weights, or the gradients of "
            f"{skipped} of its last {steps} steps, are not finite. Its last checkpoint is "
            "unchanged. Start again in another folder, with a lower --learning-rate"
        )

    def _record(self, before: int, figures: dict[str, float]) -> None:
        done, every = self.iteration == self.recipe.iterations, self.recipe.validate_every
        self._logger.add(self.iteration, figures)
        if self._validation and (done or self.iteration // every > before // every):
            self._validate(self._validation)
        started_s = time.monotonic()
        if done or started_s >= self._save_due_s:
            save_checkpoint(
                self._checkpoint,
                self.recipe,
                self._labels,
                self.iteration,
                self.model,
                self._optimiser,
            )
            self._logger.write()
            self._save_due_s = started_s + (time.monotonic() - started_s) / _SHARE_SAVING

    def _validate(self, dataset: Dataset | PictureDataset) -> None:
        with TemporaryDirectory() as folder:
            save_weights(self.model, path := Path(folder, self.weights_path.name))
            perceiver = Perceiver(path, *dataset.spec.sensor, device=str(self._device), tuned=False)
        perceiver.configure(score_threshold=protocols.SCORE_THRESHOLD)
        for name, report in protocols.score(perceiver, dataset).items():
            self._logger.add(self.iteration, {f"{name}/{k}": v for k, v in report.items()})
            metric, value = next(iter(report.items()))
            tqdm.write(f"iteration {self.iteration}: {metric} {value:.3f} on {name}")


def _freeze(model: nn.Module, recipe: Recipe) -> None:
    for name, layer in model.named_modules():
        of_detail = name.startswith(
            ("backbone.detail", "backbone.encoder", "head.still", "auxiliary")
        )
        frozen = recipe.freeze_detail if of_detail else recipe.stills
        frozen |= recipe.freeze_encoder and name.startswith("backbone.encoder")
        for parameter in layer.parameters(recurse=False):
            parameter.requires_grad_(not frozen)
        if (frozen or recipe.freeze_norm) and isinstance(layer, nn.BatchNorm2d | nn.Dropout):
            layer.eval()


def _sampler(
    recipe: Recipe, model: HMNet, dataset: Dataset | PictureDataset | None
) -> SyntheticSampler | ClipSampler | StillSampler | SnapshotSampler:
    if isinstance(dataset, Dataset):
        if recipe.stills:
            raise SettingError(
                f"stills needs pictures or no dataset, and {recipe.dataset} has events"
            )
        return ClipSampler(recipe, model, dataset)
    if recipe.stills and model.spec.architecture.pyramid:
        return SnapshotSampler(recipe, model, dataset)
    return (
        StillSampler(recipe, model) if recipe.stills else SyntheticSampler(recipe, model, dataset)
    )


def _dataset(path: str, recipe: Recipe, held_out: bool = False) -> Dataset | PictureDataset | None:
    if not path:
        return None
    dataset = find_dataset(Path(path), recipe.classes, held_out)
    if dataset is None:
        raise SettingError(f"{path} is not {LAYOUTS}. A tracker's dataset needs --task tracking")
    if dataset.spec.task != recipe.task:
        raise SettingError(f"{path} is for {dataset.spec.task}: add --task {dataset.spec.task}")
    return dataset
