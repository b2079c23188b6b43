"""The arithmetic on one head of one event, in vector instructions.

Numba would unroll these short loops into scalar code, which is three times as slow. Each function
takes contiguous float32 arrays, and a tuple whose length is the head's width.
"""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from hmnet_ros.common.jit import intrinsic

_FAST = ("contract", "reassoc")


class _Head:
    """Emits instructions for the arguments that both functions share."""

    def __init__(self, context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        self._context, self._builder, kinds = context, builder, signature.args
        self.width = len(kinds[0])
        self._type = ir.VectorType(ir.FloatType(), self.width)
        self.target = self._pointer(kinds[1], *arguments[1:3])
        parts = cgutils.unpack_tuple(builder, arguments[3])
        offsets = cgutils.unpack_tuple(builder, arguments[4])
        place, time, bias = (
            builder.load(self._pointer(*each), align=4)
            for each in zip(kinds[3], parts, offsets, strict=True)
        )
        self.key_or_value = self.scaled_sum(builder.fadd(place, time), arguments[5], bias)

    def scaled_sum(self, vector: Any, factor: Any, addend: Any) -> Any:
        builder, spread = self._builder, self._type(None)
        for lane in range(self.width):
            spread = builder.insert_element(spread, factor, ir.IntType(32)(lane))
        return builder.fadd(builder.fmul(vector, spread, flags=_FAST), addend, flags=_FAST)

    def _pointer(self, kind: Any, array: Any, offset: Any) -> Any:
        data = self._context.make_array(kind)(self._context, self._builder, array).data
        return self._builder.bitcast(self._builder.gep(data, [offset]), self._type.as_pointer())


@intrinsic
def dot_key(_: Any, width: Any, q: Any, at: Any, parts: Any, offsets: Any, scale: Any) -> Any:
    """The query at the flat index ``at``, times the key ``(place + time) * scale + bias``."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        head = _Head(context, builder, signature, arguments)
        products = builder.fmul(builder.load(head.target, align=4), head.key_or_value)
        kind = ir.FunctionType(ir.FloatType(), [ir.FloatType(), products.type])
        name = f"llvm.vector.reduce.fadd.v{head.width}f32"
        total = cgutils.get_or_insert_function(builder.module, kind, name)
        return builder.call(total, [ir.FloatType()(-0.0), products], fastmath=_FAST)

    return types.float32(width, q, types.intp, parts, offsets, types.float32), emit


@intrinsic
def add_value(
    _: Any, width: Any, out: Any, at: Any, parts: Any, offsets: Any, scale: Any, weight: Any
) -> Any:
    """Adds a value, which is made up as a key is, with this weight at the flat index ``at``."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        head = _Head(context, builder, signature, arguments)
        before = builder.load(head.target, align=4)
        builder.store(
            head.scaled_sum(head.key_or_value, arguments[6], before), head.target, align=4
        )

    return types.void(width, out, types.intp, parts, offsets, types.float32, types.float32), emit
