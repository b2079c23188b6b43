"""The training loop, its checkpoints and its log."""

from __future__ import annotations

import os
import re
import time
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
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
from hmnet_ros.training.applicability import check_settings_apply
from hmnet_ros.training.checkpoints import Checkpoint, save_checkpoint
from hmnet_ros.training.create_model import create_model
from hmnet_ros.training.loading import Batch, Job, Loader, Sampler
from hmnet_ros.training.metrics_logger import MetricsLogger
from hmnet_ros.training.optimiser import Optimiser
from hmnet_ros.training.recipe import Recipe
from hmnet_ros.training.samplers.clips import ClipSampler
from hmnet_ros.training.samplers.pairs import PairSampler
from hmnet_ros.training.samplers.snapshots import SnapshotSampler
from hmnet_ros.training.samplers.stills import StillSampler
from hmnet_ros.training.samplers.synthetic import SyntheticSampler
from hmnet_ros.training.settings import FreezeSettings

_MAX_SAVING_SHARE = 0.02
"""The share of the time that checkpoints may take. A large model is saved about once a minute."""
_FRAME_LAYERS = re.compile(r"backbone\.(details|encoder)|heads\.\w+\.still|auxiliary")
"""What ``stills`` trains, and ``freeze_detail`` freezes."""


class Trainer:
    """One run, kept in a folder. It resumes from the folder's checkpoint if there is one.

    A run is a series of mini-epochs of up to 100 iterations, between which it can be saved. All
    randomness in one is seeded by its first iteration, so a resumed run equals an unbroken one.

    Args:
        recipe: The settings that decide the result.
        folder: Where the checkpoint, the log and the weights go.
        device: auto, cpu, cuda or cuda:N.
        workers: How many processes load data. None is 0 on the CPU, and up to 4 on CUDA.
        preset: The settings that come from a bundled config, which need not apply to this run.
    """

    def __init__(
        self,
        recipe: Recipe,
        folder: Path,
        device: str = "auto",
        workers: int | None = None,
        preset: Collection[str] = (),
    ) -> None:
        self.recipe, self.iteration = recipe, 0
        self.weights_path, self._checkpoint = folder / "model.safetensors", folder / "checkpoint.pt"
        self._logger, self._is_main = MetricsLogger(folder), distributed.rank() == 0
        self._device, self._save_due_s = choose_device(device), 0.0
        self._workers = _default_workers(self._device) if workers is None else workers
        self._loader: Loader | None = None
        dataset = _dataset(recipe.data.dataset, recipe) if recipe.task.hmnet else None
        self._validation = _dataset(recipe.data.validation, recipe, held_out=True)
        self._own_camera = isinstance(dataset, Dataset) and dataset.own_camera
        torch.manual_seed(recipe.optimisation.seed)
        self._labels, saved = dataset.digest() if dataset else "", None
        if (
            isinstance(self._validation, PictureDataset)
            and self._validation.digest() == self._labels
        ):
            raise SettingError(
                f"{recipe.data.validation} holds the very pictures that this run trains on. Give "
                "some of them the split val, or name other pictures as validation"
            )
        if self._checkpoint.exists():
            saved = Checkpoint(self._checkpoint, recipe, self._labels)
            model = saved.model(lambda: self._likely_model(dataset))
            self.iteration = saved.iteration
        else:
            refuse_existing(self.weights_path)
            model = create_model(recipe, dataset)
            check_settings_apply(recipe, model, dataset, self._validation, preset)
        self.model = model.to(self._device).train()
        _freeze(model, recipe.freeze, recipe.model.task)
        self._sampler = _sampler(recipe, model, dataset)
        if isinstance(model, HMNet):
            if self._validation:
                protocols.check_model(model.spec, self._validation)
            if self._device.type == "cpu":
                compile_attention(model)
                compile_depthwise(model)
        self._optimiser = Optimiser(model, recipe.optimisation, self.iteration)
        if saved:
            saved.restore(self._optimiser)
        self._total_loss = distributed.total_loss(model)

    def _likely_model(self, dataset: Dataset | PictureDataset | None) -> Model:
        """A finished run's weights know its classes, which its labels may since have renumbered."""
        if self.weights_path.exists():
            return load_weights(self.weights_path)
        return create_model(self.recipe, dataset)

    def run(self) -> None:
        """Train to the end, and write the weights."""
        total, hidden = self.recipe.optimisation.iterations, None if self._is_main else True
        with closing(self), tqdm(total=total, initial=self.iteration, disable=hidden) as bar:
            while self.iteration < total:
                bar.set_postfix(self.train_mini_epoch(), refresh=False)
                bar.update(self.iteration - bar.n)
        if self._is_main:
            if self._own_camera and isinstance(self.model, HMNet):  # it needs no focal length
                self.model.specs[self.recipe.model.task] = replace(self.model.spec, lens=0.0)
            save_weights(self.model, self.weights_path)

    def close(self) -> None:
        """Stop the workers, and close the log."""
        if self._loader:
            self._loader.close()
        self._loader = None
        self._logger.close()

    def train_mini_epoch(self) -> dict[str, float]:
        """Train one mini-epoch, and save it if that is due. Returns the mean of each loss term."""
        settings, started_s, before = self.recipe.optimisation, time.monotonic(), self.iteration
        self._loader = self._loader or Loader(
            partial(self._jobs_from, before),
            self._sampler.cache_size,
            self._workers,
            settings.batch // distributed.world_size(),
        )
        torch.manual_seed(Rng(f"{settings.seed} {before} {distributed.rank()}").child_seed())
        history, skipped, mixed = defaultdict(list), 0, settings.precision == "bfloat16"
        for batch in self._mini_epoch(before):
            loaded = self._loader.results(batch.jobs)
            with torch.autocast(self._device.type, torch.bfloat16, mixed):
                loss, terms = self._total_loss(partial(batch.loss, loaded))
            loss.backward()
            applied = self._optimiser.step()
            self.iteration, skipped = self.iteration + 1, skipped + (not applied)
            for name, value in terms.items() if applied else ():
                history[name].append(value)
        self._check_progress(skipped, self.iteration - before)
        means = {name: round(fmean(values), 4) for name, values in history.items()}
        means |= {"skipped": skipped} if skipped else {}
        if self._is_main:
            self._record(before, means | {"seconds": round(time.monotonic() - started_s, 2)})
        return means

    def _mini_epoch(self, iteration: int) -> list[Batch]:
        settings = self.recipe.optimisation
        batches = self._sampler.mini_epoch(iteration, Rng(f"{settings.seed} {iteration}"))
        return batches[: settings.iterations - iteration]

    def _jobs_from(self, iteration: int) -> Iterator[Job]:
        while batches := self._mini_epoch(iteration):
            iteration += len(batches)
            for batch in batches:
                yield from batch.jobs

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

    def _record(self, before: int, metrics: dict[str, float]) -> None:
        done = self.iteration == self.recipe.optimisation.iterations
        every = self.recipe.data.validate_every
        self._logger.add(self.iteration, metrics)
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
            self._save_due_s = started_s + (time.monotonic() - started_s) / _MAX_SAVING_SHARE

    def _validate(self, dataset: Dataset | PictureDataset) -> None:
        with TemporaryDirectory() as folder:
            save_weights(self.model, path := Path(folder, self.weights_path.name))
            perceiver = Perceiver(
                path,
                *dataset.spec.sensor,
                device=str(self._device),
                tuned=False,
                tasks=[dataset.spec.task],
            )
        perceiver.configure(score_threshold=protocols.SCORE_THRESHOLD)
        for name, report in protocols.score(perceiver, dataset).items():
            self._logger.add(self.iteration, {f"{name}/{k}": v for k, v in report.items()})
            metric, value = next(iter(report.items()))
            tqdm.write(f"iteration {self.iteration}: {metric} {value:.3f} on {name}")


def _default_workers(device: torch.device) -> int:
    """On the CPU, workers would only take cores from the model."""
    return 0 if device.type == "cpu" else min(4, (os.cpu_count() or 1) - 1)


def _freeze(model: nn.Module, settings: FreezeSettings, task: str) -> None:
    for name, layer in model.named_modules():
        frozen = settings.freeze_detail if _FRAME_LAYERS.match(name) else settings.stills
        frozen |= settings.freeze_encoder and name.startswith("backbone.encoder")
        frozen |= settings.keep_heads and task not in name.split(".")
        for parameter in layer.parameters(recurse=False):
            parameter.requires_grad_(not frozen)
        if (frozen or settings.freeze_norm) and isinstance(layer, nn.BatchNorm2d | nn.Dropout):
            layer.eval()


def _sampler(recipe: Recipe, model: Model, dataset: Dataset | PictureDataset | None) -> Sampler:
    if isinstance(model, CEUTrack):
        return PairSampler(recipe, model)
    dataset = dataset.in_classes(model.spec.classes) if dataset else None
    if isinstance(dataset, Dataset):
        if recipe.freeze.stills:
            raise SettingError(
                f"stills trains on pictures or generated scenes, but {recipe.data.dataset} holds "
                "event recordings"
            )
        return ClipSampler(recipe, model, dataset)
    if not recipe.freeze.stills:
        return SyntheticSampler(recipe, model, dataset)
    if model.spec.architecture.pyramid:
        return SnapshotSampler(recipe, model, dataset)
    return StillSampler(recipe, model)


def _dataset(path: str, recipe: Recipe, held_out: bool = False) -> Dataset | PictureDataset | None:
    if not path:
        return None
    dataset = find_dataset(Path(path), recipe.data.classes, held_out, recipe.model.task)
    if dataset is None:
        raise SettingError(f"{path} is not {LAYOUTS}. A tracker's dataset needs --task tracking")
    if dataset.spec.task != recipe.model.task:
        raise SettingError(f"{path} is for {dataset.spec.task}: add --task {dataset.spec.task}")
    return dataset
