"""ESCA's gated attention as compiled loops over the events, for the CPU, with its gradient."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from hmnet_ros.jit import kernel
from hmnet_ros.models.hmnet import EventTokens

Floats = NDArray[np.float32]
Indices = NDArray[np.int32]
Layout = tuple[tuple[int, ...], ...]
"""Heads by head width. A tuple's length is part of its type, so the short loops get unrolled."""


@kernel
def _attend(
    q: Floats, table: Floats, gate: Floats, cell: Indices, kind: Indices, layout: Layout
) -> tuple[Floats, Floats]:
    """q: (cells, heads, width). table: (kinds, 2, heads, width). Also gives the events' shares."""
    cells, heads, width = len(q), len(layout), len(layout[0])
    q, table = q.reshape(-1, heads, width), table.reshape(-1, 2, heads, width)
    scale = np.float32(width**-0.5)
    shares = np.empty((len(cell), heads), np.float32)
    peak = np.empty((cells, heads), np.float32)
    for each in range(cells):
        for h in range(heads):
            peak[each, h] = gate[h]
    for i in range(len(cell)):
        c, k = np.uint32(cell[i]), np.uint32(kind[i])
        for h in range(heads):
            score = np.float32(0)
            for j in range(width):
                score += q[c, h, j] * table[k, 0, h, j]
            shares[i, h] = score * scale
            peak[c, h] = max(peak[c, h], score * scale)
    total = np.ones((cells, heads), np.float32)
    for each in range(cells):
        for h in range(heads):
            if peak[each, h] > gate[h]:
                total[each, h] = np.exp(gate[h] - peak[each, h])
    for i in range(len(cell)):
        c = np.uint32(cell[i])
        for h in range(heads):
            shares[i, h] = np.exp(shares[i, h] - peak[c, h])
            total[c, h] += shares[i, h]
    out = np.zeros_like(q)
    for i in range(len(cell)):
        c, k = np.uint32(cell[i]), np.uint32(kind[i])
        for h in range(heads):
            share = shares[i, h] / total[c, h]
            shares[i, h] = share
            for j in range(width):
                out[c, h, j] += share * table[k, 1, h, j]
    return out, shares


@kernel
def _gradients(
    d_out: Floats,
    out: Floats,
    shares: Floats,
    q: Floats,
    table: Floats,
    cell: Indices,
    kind: Indices,
    layout: Layout,
) -> tuple[Floats, Floats, Floats]:
    heads, width = len(layout), len(layout[0])
    q, table = q.reshape(-1, heads, width), table.reshape(-1, 2, heads, width)
    d_out, out = d_out.reshape(q.shape), out.reshape(q.shape)
    scale = np.float32(width**-0.5)
    d_q, d_table, d_gate = np.zeros_like(q), np.zeros_like(table), np.zeros(heads, np.float32)
    for i in range(len(cell)):
        c, k = np.uint32(cell[i]), np.uint32(kind[i])
        for h in range(heads):
            share, d_score = shares[i, h], np.float32(0)
            for j in range(width):
                d_score += d_out[c, h, j] * (table[k, 1, h, j] - out[c, h, j])
            d_gate[h] -= share * d_score  # shifting all scores and the gate changes nothing
            d_score *= share * scale
            for j in range(width):
                d_q[c, h, j] += d_score * table[k, 0, h, j]
            for j in range(width):
                d_table[k, 0, h, j] += d_score * q[c, h, j]
            for j in range(width):
                d_table[k, 1, h, j] += share * d_out[c, h, j]
    return d_q, d_table, d_gate


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, q: Tensor, table: Tensor, gate: Tensor, events: EventTokens) -> Tensor:
        inputs = q.numpy(), table.numpy()
        tokens = events.cell.numpy(), events.kind.numpy(), ((0,) * q.shape[2],) * q.shape[1]
        out, shares = _attend(inputs[0], inputs[1], gate.numpy(), *tokens)
        ctx.arrays = (out, shares, *inputs, *tokens)
        return torch.from_numpy(out)

    @staticmethod
    def backward(ctx: Any, *d_out: Tensor) -> tuple[Tensor | None, ...]:
        return *map(torch.from_numpy, _gradients(d_out[0].contiguous().numpy(), *ctx.arrays)), None


class CompiledAttention(nn.Module):
    """Stands in for :class:`~hmnet_ros.models.hmnet.esca.GatedAttention`, with the same gate."""

    def __init__(self, gate: nn.Parameter) -> None:
        super().__init__()
        self.gate = gate

    def forward(self, queries: Tensor, table: Tensor, events: EventTokens) -> Tensor:
        heads = len(self.gate)
        q = queries.float().reshape(-1, heads, queries.shape[-1] // heads).contiguous()
        table = table.float().view(-1, 2, *q.shape[1:])
        return _Attention.apply(q, table, self.gate, events).view(queries.shape)
