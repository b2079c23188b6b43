"""Muon for the weight matrices and AdamW for the rest, or the paper's AdamW for all."""

from __future__ import annotations

import math
from collections.abc import Collection
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.lr_scheduler import LambdaLR

from hmnet_ros.training.settings import OptimisationSettings

_UNDECAYED = ("initial", "position_bias")
_WEIGHT_DECAY = 0.03
_MAX_GRADIENT_NORM = 5.0
_PRETRAINED = tuple(f"backbone.encoder.{part}." for part in ("stem", "middle", "coarse"))
_PRETRAINED_RATE = 0.3
"""A factor on the learning rate, so that the image encoder keeps its pretrained features."""
_FINAL_COSINE_RATE = 1e-7


def _as_matrix(weight: Tensor) -> Tensor:
    return weight.movedim(1, -1).flatten(1)


class Float32Muon(torch.optim.Muon):
    """Orthogonalises in float32. Torch's bfloat16 doubles an iteration's time on an AVX2 CPU."""

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            (a, b, c), momentum, rate = group["ns_coefficients"], group["momentum"], group["lr"]
            for weight in group["params"]:
                if weight.grad is None:
                    continue
                mean = self.state[weight].setdefault("momentum_buffer", torch.zeros_like(weight))
                update = weight.grad.lerp(mean.lerp_(weight.grad, 1 - momentum), momentum)
                tall = weight.shape[0] > weight.shape[1]
                x = (update.T if tall else update) / update.norm().clamp(min=group["eps"])
                for _ in range(group["ns_steps"]):  # Newton-Schulz
                    gram = x @ x.T
                    x = x.addmm(gram.addmm(gram, gram, beta=b, alpha=c), x, beta=a)
                as_adamw = 0.2 * math.sqrt(max(weight.shape))
                weight.mul_(1 - rate * group["weight_decay"])
                weight.sub_(x.T if tall else x, alpha=rate * as_adamw)


def rate_factor(settings: OptimisationSettings, iteration: int) -> float:
    """The learning rate over its peak.

    AdamW follows a cosine. Muon has a short warm-up, a plateau, and a linear decay over the last
    70%. Both are closed forms, since torch's own recurrences would round differently on resuming.
    """
    progress = iteration / settings.iterations
    if settings.optimiser == "adamw":
        floor = _FINAL_COSINE_RATE / settings.learning_rate
        return floor + (1 - floor) * (1 + math.cos(math.pi * progress)) / 2
    return min((iteration + 1) / min(100, settings.iterations / 10), 1, (1 - progress) / 0.7)


class Optimiser:
    """The torch optimisers and schedulers of one run, from its ``iteration`` on.

    It puts the model's kernels in channels-last order, in which Muon can view them as matrices.
    """

    def __init__(self, model: nn.Module, settings: OptimisationSettings, iteration: int) -> None:
        model.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._parameters = [p for p in model.parameters() if p.requires_grad]
        self._matrices: dict[Tensor, Tensor] = {}
        if settings.optimiser == "adamw":
            self._optimisers, self._max_norm = _adamw(model, settings.learning_rate), math.inf
        else:
            layers = (m for m in model.modules() if isinstance(m, nn.Linear | nn.Conv2d))
            weights = (m.weight for m in layers if m.weight.requires_grad)
            self._matrices = {w: _as_matrix(w.detach()) for w in weights if min(w.shape[:2]) >= 8}
            self._optimisers = _muon_and_adamw(model, self._matrices, settings.learning_rate)
            self._max_norm = _MAX_GRADIENT_NORM
        self._schedulers = [
            LambdaLR(optimiser, lambda steps: rate_factor(settings, iteration + steps))
            for optimiser in self._optimisers
        ]

    def step(self) -> bool:
        """Apply the gradients, clear them, and advance the schedule.

        Returns False, and changes no weight, if they are not finite.
        """
        for parameter in self._parameters:
            if parameter.grad is None:  # unused in this batch, but momentum and decay go on
                parameter.grad = torch.zeros_like(parameter)
        finite = bool(nn.utils.clip_grad_norm_(self._parameters, self._max_norm).isfinite())
        for weight, matrix in self._matrices.items():
            assert weight.grad is not None
            matrix.grad = _as_matrix(weight.grad)
        for optimiser, scheduler in zip(self._optimisers, self._schedulers, strict=True):
            if not finite:
                optimiser.zero_grad()  # without gradients, its step does nothing
            optimiser.step()
            scheduler.step()
        for tensor in (*self._parameters, *self._matrices.values()):
            tensor.grad = None
        return finite

    def state_dict(self) -> list[dict[str, Any]]:
        return [optimiser.state_dict() for optimiser in self._optimisers]

    def load_state_dict(self, states: list[dict[str, Any]]) -> None:
        """Keeps the present learning rates, as a resumed run may be longer than it first was."""
        for optimiser, state in zip(self._optimisers, states, strict=True):
            rates = [{k: g[k] for k in ("lr", "initial_lr")} for g in optimiser.param_groups]
            optimiser.load_state_dict(state)
            for group, rate in zip(optimiser.param_groups, rates, strict=True):
                group.update(rate)


def _adamw(model: nn.Module, rate: float) -> list[torch.optim.Optimizer]:
    groups: list[Any] = [{"params": []}, {"params": [], "weight_decay": 0.0}]
    for name, p in model.named_parameters():
        if p.requires_grad:
            groups[p.ndim < 2 or name.endswith(_UNDECAYED)]["params"].append(p)
    return [torch.optim.AdamW(groups, rate, weight_decay=0.01, fused=True)]


def _muon_and_adamw(
    model: nn.Module, matrices: dict[Tensor, Tensor], rate: float
) -> list[torch.optim.Optimizer]:
    """``matrices`` maps each weight that Muon updates to a view of it as a matrix."""
    rest = [p for p in model.parameters() if p.requires_grad and p not in matrices]
    pretrained = {p for name, p in model.named_parameters() if name.startswith(_PRETRAINED)}

    def groups(parameters: Collection[Tensor]) -> list[dict[str, Any]]:
        fresh = [matrices.get(p, p) for p in parameters if p not in pretrained]
        slow = [matrices.get(p, p) for p in parameters if p in pretrained]
        return [{"params": fresh}] + [{"params": slow, "lr": rate * _PRETRAINED_RATE}] * bool(slow)

    return [
        Float32Muon(
            groups(matrices),
            rate,
            weight_decay=_WEIGHT_DECAY,
            momentum=0.92,
            adjust_lr_fn="match_rms_adamw",
        ),
        torch.optim.AdamW(groups(rest), rate, betas=(0.9, 0.98), weight_decay=0.0, fused=True),
    ]
