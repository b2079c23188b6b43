"""Runs a model as torch modules: plain, packed for a CPU, or as CUDA graphs."""

from __future__ import annotations

import time
from collections.abc import Callable, Container
from copy import deepcopy

import torch
from torch import Tensor, nn

from hmnet_ros.inference.backends.cpu import pack_hmnet, pack_tracker
from hmnet_ros.inference.backends.cuda import graphed, tune_for_cuda
from hmnet_ros.inference.backends.network import Floats, check_agreement, maps_of, warm_up
from hmnet_ros.models.ceutrack import CEUTrack
from hmnet_ros.models.ceutrack.crops import noise_crops
from hmnet_ros.models.hmnet import Z3_DELAY_STEPS, HMNet, State, batch_inputs
from hmnet_ros.models.hmnet.inputs.stream import StepInput

_REMEDY = "set tuned to false, or device to cpu"


class TorchNetwork:
    """An HMNet. It runs the plain modules in float32 until it is tuned."""

    def __init__(self, model: HMNet, size: tuple[int, int], device: str) -> None:
        self.specs, self.size, self.device = model.specs, size, device
        self.model, self._device = model.requires_grad_(False).to(device), torch.device(device)
        self._grid = model.spec.architecture.grid(*size)
        self._initial = model.backbone.initial_state(1, self._grid, Z3_DELAY_STEPS)

    def tune_for_cpu(self, threads: int, score_threshold: Callable[[], float]) -> None:
        pack_hmnet(self.model, threads, score_threshold)

    def tune_for_cuda(self) -> None:
        """Raises :class:`ModelError` if the CUDA operators disagree with the plain ones."""
        plain = warm_up(self)
        tune_for_cuda(self.model, self._device)
        check_agreement(warm_up(self), plain, self.device, _REMEDY)

    def initial_state(self) -> State:
        return self._initial.copy()

    def step(self, state: State, step: StepInput, idle: Container[str] = ()) -> None:
        self.model.backbone.step(state, *batch_inputs([step], self._grid, self._device))

    def head(self, state: State, task: str) -> Floats:
        started_ns, counted_ns = time.perf_counter_ns(), state.spent_ns.total()
        raw = self.model(state, task)[0].float().cpu().numpy()
        in_readouts_ns = state.spent_ns.total() - counted_ns
        state.spent_ns[f"heads.{task}"] += time.perf_counter_ns() - started_ns - in_readouts_ns
        return raw


class TorchTracker:
    """A CEUTrack, likewise."""

    def __init__(self, model: CEUTrack, device: str) -> None:
        self.spec, self.device = model.spec, device
        self.model = model.requires_grad_(False).to(device)
        self._search: nn.Module = self.model

    def tune_for_cpu(self, threads: int) -> None:
        pack_tracker(self.model, threads)

    def tune_for_cuda(self) -> None:
        crops = noise_crops(self.spec.architecture)
        plain = maps_of(self, crops)
        self._search = graphed(deepcopy(self.model), torch.device(self.device))
        check_agreement(maps_of(self, crops), plain, self.device, _REMEDY)

    def template(self, patch: Floats, voxels: Floats) -> Tensor:
        return self.model.template(*self._tensors(patch, voxels))

    def search(self, template: Tensor, patch: Floats, voxels: Floats) -> Floats:
        return self._search(template, *self._tensors(patch, voxels)).float().cpu().numpy()

    def _tensors(self, *arrays: Floats) -> list[Tensor]:
        return [torch.from_numpy(array).to(self.device) for array in arrays]
