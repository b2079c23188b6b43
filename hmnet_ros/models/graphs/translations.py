"""The torch functions that our networks call, as standard ONNX operators.

A translation takes the graph, torch's own result and then the function's arguments, and returns
the name of each output. It covers the arguments that the networks use, and no more.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hmnet_ros.models.graphs.builder import GraphBuilder, Size, element_type

Translation = Callable[..., Any]
TRANSLATIONS: dict[str, Translation] = {}
"""By the function's name, without the underscores at its ends."""

_END = 2**62


def _translates(*names: str) -> Callable[[Translation], Translation]:
    def register(translation: Translation) -> Translation:
        TRANSLATIONS.update(dict.fromkeys(names, translation))
        return translation

    return register


def _listed(arguments: Sequence[Any]) -> list[Any]:
    """torch takes sizes one by one, or as one sequence."""
    return [*arguments[0]] if isinstance(arguments[0], tuple | list) else [*arguments]


def _pair(value: Any) -> list[int]:
    return [value] * 2 if isinstance(value, int) else [*value]


# Arithmetic


def _as_type(g: GraphBuilder, x: Any, dtype: torch.dtype) -> Any:
    if isinstance(x, Size):
        return g.add("Cast", g.add("Squeeze", x.name), to=element_type(dtype))
    if not isinstance(x, Tensor):
        return torch.tensor(x, dtype=dtype)
    return x if x.dtype == dtype else g.add("Cast", x, to=element_type(dtype))


def _elementwise(node: str) -> Translation:
    def translate(g: GraphBuilder, y: Tensor, *inputs: Any, inplace: bool = False) -> str:
        return g.add(node, *(_as_type(g, x, y.dtype) for x in inputs))

    return translate


for _name in ("abs", "add", "div", "exp", "log", "mul", "relu", "sigmoid", "sub"):
    TRANSLATIONS[_name] = _elementwise(_name.title())
TRANSLATIONS |= {
    "clamp": _elementwise("Clip"),
    "floordiv": _elementwise("Div"),  # of indices, which are never negative
    "matmul": _elementwise("MatMul"),
    "remainder": _elementwise("Mod"),
}


@_translates("to", "float", "long", "detach", "dropout")
def _same_values(g: GraphBuilder, y: Tensor, x: Tensor, *_: Any, **__: Any) -> str:
    return g.name(_as_type(g, x, y.dtype))


@_translates("rsqrt")
def _rsqrt(g: GraphBuilder, y: Tensor, x: Tensor) -> str:
    return g.add("Reciprocal", g.add("Sqrt", x))


@_translates("silu")
def _silu(g: GraphBuilder, y: Tensor, x: Tensor, inplace: bool) -> str:
    return g.add("Mul", x, g.add("Sigmoid", x))


@_translates("gelu")
def _gelu(g: GraphBuilder, y: Tensor, x: Tensor, approximate: str) -> str:
    share = g.add("Add", g.add("Erf", g.add("Div", x, np.float32(2**0.5))), np.float32(1))
    return g.add("Mul", g.add("Mul", x, share), np.float32(0.5))


@_translates("softmax")
def _softmax(g: GraphBuilder, y: Tensor, x: Tensor, dim: int) -> str:
    return g.add("Softmax", x, axis=dim)


@_translates("sum")
def _sum(g: GraphBuilder, y: Tensor, x: Tensor, dim: int) -> str:
    return g.add("ReduceSum", x, g.sizes([dim]), keepdims=0)


@_translates("mean")
def _mean(g: GraphBuilder, y: Tensor, x: Tensor, dim: int, keepdim: bool = False) -> str:
    return g.add("ReduceMean", x, g.sizes([dim]), keepdims=int(keepdim))


# Layers


@_translates("linear")
def _linear(g: GraphBuilder, y: Tensor, x: Tensor, weight: Tensor, bias: Tensor | None) -> str:
    product = g.add("MatMul", x, g.add("Transpose", weight, perm=[1, 0]))
    return product if bias is None else g.add("Add", product, bias)


@_translates("conv2d")
def _convolution(
    g: GraphBuilder,
    y: Tensor,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> str:
    return g.add(
        "Conv",
        *([x, weight] if bias is None else [x, weight, bias]),
        kernel_shape=weight.shape[2:],
        strides=_pair(stride),
        pads=_pair(padding) * 2,
        dilations=_pair(dilation),
        group=groups,
    )


@_translates("batch_norm")
def _batch_norm(g: GraphBuilder, y: Tensor, x: Tensor, *statistics: Tensor, **named: Any) -> str:
    affine = named["weight"], named["bias"]
    return g.add("BatchNormalization", x, *affine, *statistics, epsilon=named["eps"])


def _standardised(g: GraphBuilder, x: Tensor, groups: int, eps: float) -> str:
    grouped, ones = g.add("Reshape", x, g.sizes([0, groups, -1])), np.ones(groups, np.float32)
    normalised = g.add("InstanceNormalization", grouped, ones, 0 * ones, epsilon=eps)
    return g.add("Reshape", normalised, g.add("Shape", x))


@_translates("group_norm")
def _group_norm(g: GraphBuilder, y: Tensor, x: Tensor, groups: int, **named: Any) -> str:
    weight, bias = (g.add("Unsqueeze", named[n], g.sizes([1, 2])) for n in ("weight", "bias"))
    return g.add("Add", g.add("Mul", _standardised(g, x, groups, named["eps"]), weight), bias)


@_translates("layer_norm")
def _layer_norm(g: GraphBuilder, y: Tensor, x: Tensor, shape: Any, **named: Any) -> str:
    if named["weight"] is None:  # of a whole frame
        return _standardised(g, x, 1, named["eps"])
    affine = named["weight"], named["bias"]
    return g.add("LayerNormalization", x, *affine, axis=-len(shape), epsilon=named["eps"])


@_translates("max_pool2d")
def _max_pool(g: GraphBuilder, y: Tensor, x: Tensor, side: int, **named: Any) -> str:
    strides, pads = _pair(named["stride"]), _pair(named["padding"]) * 2
    return g.add("MaxPool", x, kernel_shape=_pair(side), strides=strides, pads=pads)


@_translates("avg_pool2d")
def _average_pool(g: GraphBuilder, y: Tensor, x: Tensor, side: int) -> str:
    return g.add("AveragePool", x, kernel_shape=_pair(side), strides=_pair(side))


@_translates("pixel_shuffle")
def _pixel_shuffle(g: GraphBuilder, y: Tensor, x: Tensor, factor: int) -> str:
    return g.add("DepthToSpace", x, blocksize=factor, mode="CRD")


_RESIZING = {
    "bilinear": {"mode": "linear", "coordinate_transformation_mode": "half_pixel"},
    "nearest": {"nearest_mode": "floor", "coordinate_transformation_mode": "asymmetric"},
}


@_translates("interpolate")
def _resize(g: GraphBuilder, y: Tensor, x: Tensor, size: Any, mode: str, **named: Any) -> str:
    if size is None:
        scales = np.array([1, 1, named["scale_factor"], named["scale_factor"]], np.float32)
        return g.add("Resize", x, None, scales, **_RESIZING[mode])
    return g.add("Resize", x, None, None, g.sizes([*g.shape(x)[:2], *size]), **_RESIZING[mode])


@_translates("grid_sample")
def _grid_sample(g: GraphBuilder, y: Tensor, x: Tensor, grid: Tensor, **named: Any) -> str:
    return g.add("GridSample", x, grid, **named)


@_translates("scaled_dot_product_attention")
def _attention(g: GraphBuilder, y: Tensor, q: Tensor, k: Tensor, v: Tensor) -> str:
    sharpened = g.add("Mul", q, np.float32(q.shape[-1] ** -0.5))
    scores = g.add("MatMul", sharpened, _transpose(g, y, k, -1, -2))
    return g.add("MatMul", g.add("Softmax", scores, axis=-1), v)


# Shapes


@_translates("permute")
def _permute(g: GraphBuilder, y: Tensor, x: Tensor, *axes: int) -> str:
    return g.add("Transpose", x, perm=axes)


@_translates("transpose", "T")
def _transpose(g: GraphBuilder, y: Tensor, x: Tensor, first: int = 0, second: int = 1) -> str:
    axes = [*range(x.ndim)]
    axes[first], axes[second] = axes[second], axes[first]
    return g.add("Transpose", x, perm=axes)


@_translates("reshape")
def _reshape(g: GraphBuilder, y: Tensor, x: Tensor, *shape: Any) -> str:
    return g.add("Reshape", x, g.sizes(_listed(shape)))


@_translates("flatten")
def _flatten(g: GraphBuilder, y: Tensor, x: Tensor, first: int = 0, last: int = -1) -> str:
    return _reshape(g, y, x, *[0] * first, -1, *g.shape(x)[last % x.ndim + 1 :])


@_translates("unflatten")
def _unflatten(g: GraphBuilder, y: Tensor, x: Tensor, dim: int, sides: Sequence[int]) -> str:
    return _reshape(g, y, x, *[0] * (dim % x.ndim), *sides, *g.shape(x)[dim % x.ndim + 1 :])


@_translates("expand")
def _expand(g: GraphBuilder, y: Tensor, x: Any, *shape: Any) -> str:
    return g.add("Expand", x, g.sizes(_listed(shape)))


@_translates("expand_as")
def _expand_as(g: GraphBuilder, y: Tensor, x: Any, like: Tensor) -> str:
    return g.add("Expand", x, g.add("Shape", like))


@_translates("repeat")
def _repeat(g: GraphBuilder, y: Tensor, x: Tensor, *times: int) -> str:
    return g.add("Tile", x, g.sizes(times))


@_translates("meshgrid")
def _meshgrid(g: GraphBuilder, ys: Any, x: Tensor, y: Tensor, indexing: str) -> list[str]:
    column, shape = g.add("Unsqueeze", y, g.sizes([1])), (*g.shape(y), *g.shape(x))
    return [_expand(g, ys[0], line, shape) for line in (x, column)]


@_translates("arange")
def _arange(g: GraphBuilder, y: Tensor, count: Size, device: Any) -> str:
    return g.add("Range", np.int64(0), g.add("Squeeze", count.name), np.int64(1))


@_translates("new_zeros")
def _zeros(g: GraphBuilder, y: Tensor, like: Tensor, shape: Sequence[int]) -> str:
    return _expand(g, y, np.float32(0), shape)


@_translates("cat")
def _cat(g: GraphBuilder, y: Tensor, xs: Sequence[Any], dim: int = 0) -> str:
    return g.add("Concat", *xs, axis=dim)


@_translates("stack")
def _stack(g: GraphBuilder, y: Tensor, xs: Sequence[Tensor], dim: int = 0) -> str:
    return _cat(g, y, [g.add("Unsqueeze", x, g.sizes([dim])) for x in xs], dim)


@_translates("pad")
def _pad(g: GraphBuilder, y: Tensor, x: Tensor, pads: Sequence[int], **_: Any) -> str:
    every = [*pads, *[0] * (2 * x.ndim - len(pads))]  # torch counts from the last axis
    return g.add("Pad", x, g.sizes([*every[-2::-2], *every[::-2]]))


# Parts


def _slice(g: GraphBuilder, x: Any, axis: int, start: int, stop: int) -> str:
    return g.add("Slice", x, g.sizes([start]), g.sizes([stop]), g.sizes([axis]))


@_translates("chunk", "split")
def _split(g: GraphBuilder, ys: Sequence[Tensor], x: Tensor, _: int, dim: int = 0) -> list[str]:
    side = ys[0].shape[dim]
    return [_slice(g, x, dim, i * side, (i + 1) * side) for i in range(len(ys))]


@_translates("unbind")
def _unbind(g: GraphBuilder, ys: Sequence[Tensor], x: Tensor, dim: int) -> list[str]:
    return [g.add("Gather", x, np.int64(i), axis=dim) for i in range(len(ys))]


@_translates("embedding")
def _embedding(g: GraphBuilder, y: Tensor, indices: Tensor, rows: Tensor, **_: Any) -> str:
    return g.add("Gather", rows, indices)


@_translates("getitem")
def _index(g: GraphBuilder, y: Tensor, x: Tensor, key: Any) -> str:
    parts, name, axis = key if isinstance(key, tuple) else (key,), g.name(x), 0
    for part in parts:
        if part is ...:
            axis += x.ndim - sum(other is not None and other is not ... for other in parts)
        elif part is None:
            name, axis = g.add("Unsqueeze", name, g.sizes([axis])), axis + 1
        elif not isinstance(part, slice):
            name, axis = g.add("Gather", name, part, axis=axis), axis + np.ndim(part)
        elif part == slice(None):
            axis += 1
        else:
            stop = _END if part.stop is None else part.stop
            name, axis = _slice(g, name, axis, part.start or 0, stop), axis + 1
    return name


@_translates("scatter_reduce")
def _scatter(
    g: GraphBuilder, y: Tensor, x: Tensor, dim: int, index: Any, values: Tensor, reduce: str
) -> str:
    reduction = {"amax": "max", "sum": "add"}[reduce]
    return g.add("ScatterElements", x, index, values, axis=dim, reduction=reduction)


@_translates("index_add")
def _index_add(
    g: GraphBuilder, y: Tensor, x: Tensor, dim: int, index: Tensor, values: Tensor
) -> str:
    column = g.add("Reshape", index, g.sizes([-1 if i == dim else 1 for i in range(x.ndim)]))
    return _scatter(g, y, x, dim, _expand_as(g, y, column, values), values, "sum")
