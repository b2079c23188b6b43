"""Turns a function of tensors into an ONNX graph, by noting the torch functions that it calls.

torch's own exporter takes seconds for each graph, and a model has twenty. This takes milliseconds,
so that a model can be traced whenever it is loaded. It also keeps the weights out of the graph, and
works every size out from the inputs' shapes, so that one graph serves any weights and any sensor.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import onnx
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from hmnet_ros.errors import ModelError
from hmnet_ros.models.graphs.builder import GraphBuilder
from hmnet_ros.models.graphs.translations import TRANSLATIONS


class _Tracer(TorchFunctionMode):
    def __init__(self, graph: GraphBuilder) -> None:
        super().__init__()
        self._graph = graph

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        graph, kwargs = self._graph, kwargs or {}
        result = func(*args, **kwargs)
        name = (func.__self__ if func.__name__ == "__get__" else func).__name__.strip("_")
        inputs = args[:1] if name == "to" else (*args, *kwargs.values())
        if not graph.knows(inputs):
            return result
        if name == "shape":
            return graph.shape(args[0])
        outputs = result if isinstance(result, tuple | list) else [result]
        if isinstance(outputs[0], Tensor):
            if name not in TRANSLATIONS:
                raise ModelError(f"torch's {name} has no translation to ONNX in hmnet_ros")
            names = TRANSLATIONS[name](graph, result, *args, **kwargs)
            for tensor, each in zip(outputs, names if outputs is result else [names], strict=True):
                graph.bind(tensor, each)
        return result


def trace(
    title: str,
    function: Callable[..., Any],
    inputs: Mapping[str, Tensor],
    outputs: Sequence[str],
    weights: Mapping[str, Tensor],
) -> tuple[onnx.ModelProto, list[Tensor]]:
    """The graph of a function, and what the function gives for these inputs.

    The graph's inputs are those ``inputs`` and ``weights`` that it needs. Its outputs have the
    names in ``outputs``, followed by ``.out``.
    """
    inputs = {name: tensor.detach() for name, tensor in inputs.items()}  # one object for each name
    graph = GraphBuilder({**inputs, **weights})
    with torch.no_grad(), _Tracer(graph):
        result = function(*inputs.values())
    results = [*result] if outputs[1:] else [result]
    named = {f"{name}.out": tensor for name, tensor in zip(outputs, results, strict=True)}
    return graph.model(title, named), results
