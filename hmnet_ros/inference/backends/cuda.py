"""Which operators a model gets on a CUDA device."""

from __future__ import annotations

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from hmnet_ros.inference.backends.graph_operator import GraphOperator
from hmnet_ros.inference.backends.stages import stages
from hmnet_ros.models.hmnet import HMNet
from hmnet_ros.models.hmnet.esca import EventTokens, KeyValues
from hmnet_ros.models.hmnet.schedule import ENCODER_LANE

_CAPACITIES = (1 << 12, 1 << 14, 1 << 16)
"""Events a step for which graphs are captured at the start. A larger burst gets its own."""
_SPARE_CELLS = 256
"""Padding is spread over this many cells past the grid, so that its additions rarely collide."""


class _WithSpareCells(nn.Module):
    def __init__(self, attention: nn.Module, table: KeyValues) -> None:
        super().__init__()
        self.attention, self.table = attention, table

    def forward(self, queries: Tensor, cell: Tensor, kind: Tensor) -> Tensor:
        padded = F.pad(queries.flatten(0, -2), (0, 0, 0, _SPARE_CELLS))
        read = self.attention(padded, self.table, EventTokens(cell, kind, (len(cell),)))
        return read[:-_SPARE_CELLS].view(queries.shape)


class PaddedAttention(nn.Module):
    """Stands in for the event attention, in float32, with a graph for each size of buffer."""

    def __init__(self, attention: nn.Module, stream: Any) -> None:
        super().__init__()
        self._attention, self._stream = attention, stream
        self._graphs: dict[int, tuple[GraphOperator, Tensor]] = {}

    def forward(self, queries: Tensor, table: KeyValues, events: EventTokens) -> Tensor:
        count, capacity = len(events.cell), _CAPACITIES[0]
        while capacity < count:
            capacity *= 4
        for size in {capacity, *_CAPACITIES} - self._graphs.keys():
            spare = torch.arange(size).to(events.cell) % _SPARE_CELLS + queries[..., 0].numel()
            graph = GraphOperator(
                _WithSpareCells(self._attention, table), torch.float32, self._stream
            )
            graph(queries, spare, torch.zeros_like(spare))
            self._graphs[size] = graph, spare
        graph, spare = self._graphs[capacity]
        cell = torch.cat([events.cell, spare[count:]])
        return graph(queries, cell, F.pad(events.kind, (0, capacity - count)))


def _stream(device: torch.device) -> Any:
    return torch.cuda.Stream(device) if device.type == "cuda" else torch.cpu.Stream()


def graphed(module: nn.Module, device: torch.device) -> GraphOperator:
    """A module as one graph in half precision."""
    return GraphOperator(module, torch.float16, _stream(device))


def tune_for_cuda(model: HMNet, device: torch.device) -> None:
    """Make each stage a graph in half precision. z2 and z3 get streams of their own."""
    streams = [_stream(device) for _ in range(ENCODER_LANE + 1)]
    write = model.backbone.event_write
    write.add_module("attention", PaddedAttention(write.attention, streams[0]))
    model.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    for stage in stages(model):
        stream = streams[stage.lane]
        stage.replace(GraphOperator(stage.module, torch.float16, stream, beside=stage.lane > 0))
