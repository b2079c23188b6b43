"""Traces each operator of a model into a graph of its own."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import onnx
import torch
import torch.nn.functional as F
from torch import Tensor

from hmnet_ros.models.ceutrack import CEUTrack
from hmnet_ros.models.ceutrack.crops import noise_crops
from hmnet_ros.models.graphs.graph_set import (
    ATTENTION,
    ATTENTION_TABLE,
    EVENT_CAPACITY,
    MERGE,
    QUERY,
    SEARCH_INPUTS,
    START,
    TEMPLATE_INPUTS,
    GraphSet,
    with_weights,
)
from hmnet_ros.models.graphs.tracing import trace
from hmnet_ros.models.hmnet import Z3_DELAY_STEPS, HMNet
from hmnet_ros.models.hmnet.esca import KeyValues, attend
from hmnet_ros.models.hmnet.inputs.noise import TOUR, noise_inputs
from hmnet_ros.models.hmnet.schedule import EVENT_WRITE, Call, head_calls
from hmnet_ros.models.weights import Model

_SMALL = 64, 48
"""Any size gives the same graphs, but for the shapes that they declare."""


class _Tracing:
    def __init__(self, model: Model) -> None:
        self.graphs: dict[str, onnx.ModelProto] = {}
        self._weights = model.state_dict(keep_vars=True)

    def __call__(
        self, name: str, function: Callable[..., Any], outputs: Sequence[str], **inputs: Tensor
    ) -> list[Tensor]:
        self.graphs[name], results = trace(name, function, inputs, outputs, self._weights)
        return results


def trace_operators(model: Model, size: tuple[int, int] = _SMALL) -> dict[str, onnx.ModelProto]:
    """The graphs by name, with the weights as further inputs. ``size`` is an HMNet's input's."""
    tracing = _Tracing(model)
    if isinstance(model, HMNet):
        _trace_hmnet(tracing, model, size)
    else:
        _trace_tracker(tracing, model)
    return tracing.graphs


def traced(model: Model, size: tuple[int, int] = _SMALL) -> GraphSet:
    """The graphs of a model that is on the CPU."""
    graphs = trace_operators(model, size)
    weights = {name: tensor.numpy() for name, tensor in model.state_dict().items()}
    return GraphSet(model.specs, (*graphs,), lambda name: with_weights(graphs[name], weights.get))


def _trace_tracker(tracing: _Tracing, model: CEUTrack) -> None:
    crops = {n: torch.from_numpy(x) for n, x in noise_crops(model.spec.architecture).items()}
    first = {name: crops[name] for name in TEMPLATE_INPUTS}
    (crops["template"],) = tracing("template", model.template, ["template"], **first)
    tracing("search", model, ["maps"], **{name: crops[name] for name in SEARCH_INPUTS})


def _trace_hmnet(tracing: _Tracing, model: HMNet, size: tuple[int, int]) -> None:
    backbone, arch = model.backbone, model.spec.architecture
    state = backbone.initial_state(1, arch.grid(*size), Z3_DELAY_STEPS)
    _trace_event_write(tracing, model, [*state.tensors], arch.grid(*size))

    def operate(call: Call, values: list[Any]) -> Sequence[Tensor]:
        if call.operator == EVENT_WRITE:
            return values[:1]
        owner = model if call.operator.startswith("heads.") else backbone
        module, tensors = owner.get_submodule(call.operator), map(torch.as_tensor, values)
        if call.operator in tracing.graphs:  # only the shapes matter, and the outputs have them
            return results[call.operator]
        inputs = dict(zip(call.inputs, tensors, strict=True))
        results[call.operator] = tracing(call.operator, module, call.outputs, **inputs)
        return results[call.operator]

    results: dict[str, list[Tensor]] = {}
    for step in noise_inputs(model.spec, size, state, TOUR):
        state.advance(step.named(), operate)
    for task in model.heads:
        state.run(head_calls(arch, backbone.details.keys(), task), operate)


def _trace_event_write(
    tracing: _Tracing, model: HMNet, initial: list[str], grid: tuple[int, int]
) -> None:
    """With the initial state. A spare cell after the last takes the padding events."""
    write = model.backbone.event_write
    gate, width = write.attention.gate, model.spec.architecture.event_head_width

    def start(blank: Tensor) -> tuple[Tensor, ...]:
        rows, columns = blank.shape
        shape = rows * columns + 1, len(gate)
        tensors = model.backbone.initial_tensors(1, (rows, columns)).values()
        return *tensors, *write.table(), blank.new_zeros((*shape, width)), gate.expand(shape)

    def query(z1: Tensor) -> Tensor:
        queries = F.pad(write.query(z1).flatten(0, 2), (0, 0, 0, 1))
        return queries.unflatten(1, (-1, width))

    def attention(*inputs: Tensor) -> tuple[Tensor, Tensor]:
        queries, read, log_total, cell, kind, *table = inputs
        return attend(queries, read, log_total, KeyValues(*table), cell, kind)

    def merge(z1: Tensor, read: Tensor) -> Tensor:
        return write.merge(z1, read[:-1].reshape(z1.shape))

    names = [*initial, *ATTENTION_TABLE, "nothing_read", "gate"]
    made = dict(zip(names, tracing(START, start, names, grid=torch.zeros(grid)), strict=True))
    (queries,) = tracing(QUERY, query, ["queries"], z1=made["z1"])
    tokens = torch.zeros(EVENT_CAPACITY, dtype=torch.int32)
    inputs = {"queries": queries, "read": made["nothing_read"], "log_total": made["gate"]}
    inputs |= {"cell": tokens, "kind": tokens} | {name: made[name] for name in ATTENTION_TABLE}
    tracing(ATTENTION, attention, ["read", "log_total"], **inputs)
    tracing(MERGE, merge, ["z1"], z1=made["z1"], read=made["nothing_read"])
