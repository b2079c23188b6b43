"""Event sparse cross-attention (ESCA): how one step's events are written into z1."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from hmnet_ros.models.hmnet.architecture import TIME_BINS, Architecture
from hmnet_ros.models.hmnet.layers import FeedForward, chain, linear


class EventTokens(NamedTuple):
    """One step's events for a whole batch, reduced to what the network can tell apart."""

    cell: Tensor
    """Index into the flattened (batch, rows, columns) of z1."""
    kind: Tensor
    """Index into the flattened (time bin, row in cell, column in cell, polarity)."""
    counts: tuple[int, ...]
    """Number of events in each stream of the batch."""


def batch_tokens(
    streams: Sequence[tuple[NDArray[np.int32], NDArray[np.int32]]],
    cells: int,
    device: torch.device,
) -> EventTokens:
    """Join the tokens of streams whose z1 has ``cells`` cells each."""
    cell = np.concatenate([cell + i * cells for i, (cell, _) in enumerate(streams)])
    kind = np.concatenate([kind for _, kind in streams])
    counts = tuple(len(cell) for cell, _ in streams)
    places, kinds = (torch.from_numpy(x).to(device, non_blocking=True) for x in (cell, kind))
    return EventTokens(places, kinds, counts)


class KeyValues(NamedTuple):
    """The keys, then the values, of every kind of event, in factors small enough to stay in cache.

    Between the embeddings and the keys, all is linear but the layer normalisation's scale.
    """

    place: Tensor
    """(row in cell, column in cell and polarity; 2 * channels)"""
    time: Tensor
    """(time bins, 2 * channels)"""
    scale: Tensor
    """(kinds,)"""
    bias: Tensor

    def of(self, kind: Tensor) -> Tensor:
        unscaled = self.place[kind % len(self.place)] + self.time[kind // len(self.place)]
        return unscaled * self.scale[kind, None] + self.bias


def _mean_of(a: Tensor, b: Tensor, c: Tensor) -> Tensor:
    """Over the channels of three parts of equal width, which are joined by broadcasting."""
    return (a.mean(-1) + b.mean(-1) + c.mean(-1)) / 3


class EventTable(nn.Module):
    """Embeds every kind of event, normalises it, and projects it to a key and a value."""

    def __init__(self, arch: Architecture) -> None:
        super().__init__()
        self.stride = arch.stride
        self.xy, self.time, self.pol = (self._embedding(n, arch.embedding) for n in (2, 1, 1))
        self.norm = nn.LayerNorm(3 * arch.embedding)
        self.kv = linear(3 * arch.embedding, 2 * arch.channels[0])

    @staticmethod
    def _embedding(inputs: int, width: int) -> nn.Sequential:
        return chain(
            fc1=nn.Linear(inputs, width),
            norm=nn.LayerNorm(width),
            act=nn.ReLU(),
            fc2=linear(width, width),
        )

    def forward(self) -> KeyValues:
        weight, norm = self.kv.weight, self.norm
        offsets = torch.arange(self.stride).to(weight) - self.stride // 2
        bins = torch.arange(TIME_BINS).to(weight)[:, None] - TIME_BINS // 2
        with torch.autocast(weight.device.type, enabled=False):
            xy = self.xy(torch.stack(torch.meshgrid(offsets, offsets, indexing="xy"), dim=-1))
            signs = torch.tensor([[-1], [1]]).to(weight)
            time, polarity = self.time(bins / TIME_BINS), self.pol(signs)
            parts = xy[:, :, None], time[:, None, None, None], polarity
            mean, square = _mean_of(*parts), _mean_of(*(part * part for part in parts))
            variance = (square - mean * mean).flatten()
            gain = weight * norm.weight  # less its mean, it also centres its input
            for_xy, for_time, for_polarity = (gain - gain.mean(1, keepdim=True)).T.chunk(3)
            place = (xy[:, :, None] @ for_xy + polarity @ for_polarity).flatten(0, 2)
            return KeyValues(
                place, time @ for_time, (variance + norm.eps).rsqrt(), self.kv(norm.bias)
            )


def attend(
    q: Tensor, read: Tensor, log_total: Tensor, table: KeyValues, cell: Tensor, kind: Tensor
) -> tuple[Tensor, Tensor]:
    """Adds events to what the cells have read so far, so that they may come in any portions.

    ``q`` and ``read`` are (cells, heads, head width). ``log_total`` is (cells, heads), the
    logarithm of the softmax's denominator. Returns the new ``read`` and ``log_total``.
    """
    cell = cell.long()
    k, v = table.of(kind).unflatten(1, (2, q.shape[1], -1)).to(q.dtype).unbind(1)
    scores = (q[cell] * k).sum(-1) / q.shape[-1] ** 0.5  # (events, heads)
    peak = log_total.scatter_reduce(0, cell[:, None].expand_as(scores), scores, "amax").detach()
    earlier, weights = (log_total - peak).exp(), (scores - peak[cell]).exp()
    total = earlier.index_add(0, cell, weights)
    written = (read * earlier[..., None]).index_add(0, cell, weights[..., None] * v)
    return written / total[..., None], peak + total.log()


class GatedAttention(nn.Module):
    """Each cell attends to its own events and to the event gate, which has no value."""

    def __init__(self, heads: int) -> None:
        super().__init__()
        self.gate = nn.Parameter(torch.ones(heads))

    def forward(self, queries: Tensor, table: KeyValues, events: EventTokens) -> Tensor:
        q = queries.flatten(0, -2).unflatten(1, (len(self.gate), -1)).to(self.gate.dtype)
        gate = self.gate.expand(q.shape[:2])
        read, _ = attend(q, torch.zeros_like(q), gate, table, events.cell, events.kind)
        return read.reshape(queries.shape)


class Merge(nn.Module):
    """Adds what the cells read from their events to the memory."""

    def __init__(self, channels: int, ffn_ratio: int) -> None:
        super().__init__()
        self.proj = linear(channels, channels)
        self.ffn = FeedForward(channels, ffn_ratio)

    def forward(self, z: Tensor, attended: Tensor) -> Tensor:
        return self.ffn(z, self.proj(attended))


class EventWrite(nn.Module):
    """ESCA. A stream without any event in a step keeps its z1 untouched."""

    def __init__(self, arch: Architecture) -> None:
        super().__init__()
        channels = arch.channels[0]
        self.table = EventTable(arch)
        self.query = chain(norm=nn.LayerNorm(channels), linear=linear(channels, channels))
        self.attention = GatedAttention(channels // arch.event_head_width)
        self.merge = Merge(channels, arch.ffn_ratio)

    def forward(self, z: Tensor, table: KeyValues, events: EventTokens) -> Tensor:
        if not any(events.counts):
            return z
        written = self.merge(z, self.attention(self.query(z), table, events))
        if all(events.counts):
            return written
        active = torch.tensor(events.counts, device=z.device) > 0
        return torch.where(active[:, None, None, None], written, z)
