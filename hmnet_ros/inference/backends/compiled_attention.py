"""The compiled event attention as a torch module, which also trains."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn

from hmnet_ros.inference.backends.sparse_attention import attend, gradients
from hmnet_ros.models.hmnet.esca import EventTokens, KeyValues


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, events: EventTokens, q: Tensor, gate: Tensor, *parts: Tensor) -> Tensor:
        table: Any = tuple(part.numpy() for part in parts)
        rest = table, events.cell.numpy(), events.kind.numpy()
        ctx.arrays = attend(q.numpy(), gate.numpy(), *rest), q.numpy(), *rest
        return torch.from_numpy(ctx.arrays[0][0])

    @staticmethod
    def backward(ctx: Any, *d_out: Tensor) -> tuple[Tensor | None, ...]:
        return None, *map(torch.from_numpy, gradients(d_out[0].contiguous().numpy(), *ctx.arrays))


class CompiledAttention(nn.Module):
    """Stands in for :class:`~hmnet_ros.models.hmnet.esca.GatedAttention`, with the same gate."""

    def __init__(self, gate: nn.Parameter) -> None:
        super().__init__()
        self.gate = gate

    def forward(self, queries: Tensor, table: KeyValues, events: EventTokens) -> Tensor:
        q = queries.float().flatten(0, -2).unflatten(1, (len(self.gate), -1)).contiguous()
        return _Attention.apply(events, q, self.gate, *table).view(queries.shape)
