"""Muon for the weight matrices and AdamW for the rest, or the paper's AdamW for all."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor, nn

from hmnet_ros.training.distributed import averaged

_UNDECAYED = ("initial", "position_bias")
_WEIGHT_DECAY = 0.03
_GRADIENT_LIMIT = 5.0
_PRETRAINED = tuple(f"backbone.encoder.{part}." for part in ("stem", "middle", "coarse"))
_PRETRAINED_RATE = 0.3
"""Of the learning rate, so that the image encoder keeps what it has learned elsewhere."""


def _as_matrix(weight: Tensor) -> Tensor:
    return weight.movedim(1, -1).flatten(1)


class Float32Muon(torch.optim.Muon):
    """Orthogonalises in float32. Torch's bfloat16 doubles an iteration's time on an AVX2 CPU."""

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            (a, b, c), momentum, rate = group["ns_coefficients"], group["momentum"], group["lr"]
            for weight in group["params"]:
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


class Optimiser:
    """Puts the model's kernels in channels-last order, in which Muon can see them as matrices."""

    def __init__(self, model: nn.Module, kind: str) -> None:
        model.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._parameters = [p for p in model.parameters() if p.requires_grad]
        self._matrices: dict[Tensor, Tensor] = {}
        self._limit = _GRADIENT_LIMIT if kind == "muon" else math.inf
        self._optimisers: tuple[torch.optim.Optimizer, ...]
        if kind == "adamw":
            groups: list[Any] = [{"params": []}, {"params": [], "weight_decay": 0.0}]
            for name, p in model.named_parameters():
                if p.requires_grad:
                    groups[p.ndim < 2 or name.endswith(_UNDECAYED)]["params"].append(p)
            self._optimisers = (torch.optim.AdamW(groups, weight_decay=0.01, fused=True),)
            return
        weights = (m.weight for m in model.modules() if isinstance(m, nn.Linear | nn.Conv2d))
        self._matrices = {
            w: _as_matrix(w.detach()) for w in weights if w.requires_grad and min(w.shape[:2]) >= 8
        }
        rest = [p for p in self._parameters if p not in self._matrices]
        pretrained = {p for name, p in model.named_parameters() if name.startswith(_PRETRAINED)}

        def by_rate(pairs: list[tuple[Tensor, Tensor]]) -> list[dict[str, Any]]:
            fresh, slow = ([x for p, x in pairs if (p in pretrained) == k] for k in (False, True))
            return [{"params": fresh}] + [{"params": slow, "share": _PRETRAINED_RATE}] * bool(slow)

        self._optimisers = (
            Float32Muon(
                by_rate([*self._matrices.items()]),
                weight_decay=_WEIGHT_DECAY,
                momentum=0.92,
                adjust_lr_fn="match_rms_adamw",
            ),
            torch.optim.AdamW(
                by_rate([(p, p) for p in rest]), betas=(0.9, 0.98), weight_decay=0.0, fused=True
            ),
        )

    def step(self, learning_rate: float) -> bool:
        """Apply the gradients, averaged over all processes of a ``torchrun``, and clear them.

        Returns False, and changes no weight, if they are not finite.
        """
        gradients = [torch.zeros_like(p) if p.grad is None else p.grad for p in self._parameters]
        flat = averaged(torch.cat([gradient.reshape(-1) for gradient in gradients]))
        norm = flat.norm()
        if norm.isfinite():
            flat *= (self._limit / norm).clamp(max=1)
            parts = flat.split([p.numel() for p in self._parameters])
            for parameter, gradient, part in zip(self._parameters, gradients, parts, strict=True):
                parameter.grad = gradient.copy_(part.view(parameter.shape))
                if parameter in self._matrices:
                    self._matrices[parameter].grad = _as_matrix(gradient)
            for optimiser in self._optimisers:
                for group in optimiser.param_groups:
                    group["lr"] = learning_rate * group.get("share", 1)
                optimiser.step()
        for parameter in self._parameters:
            parameter.grad = None
        return bool(norm.isfinite())

    def state_dict(self) -> list[dict[str, Any]]:
        return [optimiser.state_dict() for optimiser in self._optimisers]

    def load_state_dict(self, states: list[dict[str, Any]]) -> None:
        for optimiser, state in zip(self._optimisers, states, strict=True):
            optimiser.load_state_dict(state)
