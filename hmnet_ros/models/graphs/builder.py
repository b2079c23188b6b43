"""An ONNX graph under construction, whose nodes are added as torch runs a function."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor

OPSET = 18
_IR_VERSION = 8


def element_type(dtype: torch.dtype) -> int:
    return helper.np_dtype_to_tensor_dtype(torch.empty(0, dtype=dtype).numpy().dtype)


def _arithmetic(function: Callable[[int, int], int], node: str, swap: bool = False) -> Any:
    def method(self: Size, other: Any) -> Any:
        if not isinstance(other, int):
            return NotImplemented
        graph, (a, b) = self.graph, (other, self) if swap else (self, other)
        left, right = graph.sizes([a]), graph.sizes([b])
        if node == "Div":  # which would round towards zero
            left = graph.add("Sub", left, graph.add("Mod", left, right))
        return Size(function(int(a), int(b)), graph, graph.add(node, left, right))

    return method


class Size(int):
    """A side of a tensor, and the graph's way to work it out. ``int()`` makes it a constant."""

    graph: GraphBuilder
    name: str

    def __new__(cls, value: int, graph: GraphBuilder, name: str) -> Size:
        size = super().__new__(cls, value)
        size.graph, size.name = graph, name
        return size

    def __neg__(self) -> int:
        return 0 - self

    __add__ = __radd__ = _arithmetic(operator.add, "Add")
    __mul__ = __rmul__ = _arithmetic(operator.mul, "Mul")
    __sub__, __rsub__ = _arithmetic(operator.sub, "Sub"), _arithmetic(operator.sub, "Sub", True)
    __floordiv__ = _arithmetic(operator.floordiv, "Div")


class GraphBuilder:
    """Knows each tensor that it has seen by a name. Any other tensor is a constant."""

    def __init__(self, named: Mapping[str, Tensor]) -> None:
        self._named = named
        self._names = {id(tensor): (name, tensor) for name, tensor in named.items()}
        self._nodes: dict[object, onnx.NodeProto] = {}
        self._constants: dict[object, onnx.TensorProto] = {}

    def knows(self, value: object) -> bool:
        """Whether this argument of a function depends on the graph's inputs or weights."""
        if isinstance(value, tuple | list):
            return any(map(self.knows, value))
        return isinstance(value, Size) or id(value) in self._names

    def bind(self, tensor: Tensor, name: str) -> None:
        self._names[id(tensor)] = name, tensor  # which keeps its id from being used again

    def name(self, value: Any) -> str:
        """Of a tensor, or of an array as a constant. None is an input that is left out."""
        if value is None or isinstance(value, str):
            return value or ""
        if id(value) in self._names:
            return self._names[id(value)][0]
        array = np.asarray(value)
        key = array.dtype, array.shape, array.tobytes()
        if key not in self._constants:
            self._constants[key] = numpy_helper.from_array(array, f"c{len(self._constants)}")
        return self._constants[key].name

    def add(self, node: str, *inputs: Any, **attributes: Any) -> str:
        """The name of a node's output. A node that is there already is not added again."""
        names = [*map(self.name, inputs)]
        key = node, *names, repr(attributes)
        if key not in self._nodes:
            output = f"t{len(self._nodes)}"
            self._nodes[key] = helper.make_node(node, names, [output], **attributes)
        return self._nodes[key].output[0]

    def shape(self, x: Tensor) -> tuple[Size, ...]:
        return tuple(
            Size(side, self, self.add("Shape", x, start=axis, end=axis + 1))
            for axis, side in enumerate(x.shape)
        )

    def sizes(self, sides: Sequence[int]) -> str:
        """The name of a vector of these numbers, any of which may be a :class:`Size`."""
        if not self.knows(sides):
            return self.name(np.array(sides, np.int64))
        parts = [side.name if isinstance(side, Size) else self.sizes([side]) for side in sides]
        return self.add("Concat", *parts, axis=0) if parts[1:] else parts[0]

    def model(self, title: str, outputs: Mapping[str, Tensor]) -> onnx.ModelProto:
        """With only what the outputs need. The named tensors that they need are its inputs."""
        nodes = [helper.make_node("Identity", [self.name(x)], [n]) for n, x in outputs.items()]
        needed = {name for node in nodes for name in node.input}
        for node in reversed(self._nodes.values()):
            if node.output[0] in needed:
                needed.update(node.input)
                nodes.append(node)
        graph = helper.make_graph(
            nodes[::-1],
            title,
            [_declared(name, tensor) for name, tensor in self._named.items() if name in needed],
            [_declared(name, tensor) for name, tensor in outputs.items()],
            [constant for constant in self._constants.values() if constant.name in needed],
        )
        return helper.make_model(
            graph,
            opset_imports=[helper.make_opsetid("", OPSET)],
            ir_version=_IR_VERSION,
            producer_name="hmnet_ros",
        )


def _declared(name: str, tensor: Tensor) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, element_type(tensor.dtype), tensor.shape)
