"""Runs a stateless torch module as a CUDA graph, which launches all its kernels in one call."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn


class Pending(NamedTuple):
    """A tensor that another stream may still be writing."""

    tensor: Tensor
    written: Any


Operand = Tensor | Pending


def capture(work: Callable[[], Tensor], stream: Any) -> tuple[Callable[[], None], Tensor]:
    """A function that repeats ``work`` on the current stream, and the tensor that it fills.

    Graphs that are captured on one ``stream`` share cuBLAS's workspace, and must not overlap.
    """
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        for _ in range(3):  # libraries choose their kernels, and allocate, in their first calls
            work()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
        output = work()
    return graph.replay, output


class GraphOperator(nn.Module):
    """Stands in for a module. The shapes of its first call are the only ones it accepts.

    Args:
        module: Is converted to ``dtype``, as are its inputs.
        dtype: Of floating-point numbers.
        stream: To capture on.
        beside: Also run on ``stream``, and return a :class:`Pending`. Every operator takes those as
            inputs, and has the device wait for them, so results do not depend on timing.
    """

    def __init__(
        self, module: nn.Module, dtype: torch.dtype, stream: Any, beside: bool = False
    ) -> None:
        super().__init__()
        self._module, self._dtype = module.to(dtype), dtype
        self._stream, self._beside = stream, beside
        self._inputs: list[Tensor] = []

    def forward(self, *inputs: Operand) -> Operand:
        tensors = [x.tensor if isinstance(x, Pending) else x for x in inputs]
        device = tensors[0].device
        runtime = torch.get_device_module(device)
        caller = runtime.current_stream(device)
        stream = self._stream if self._beside else caller
        with runtime.stream(stream):  # which also selects its device
            if not self._inputs:
                self._inputs = [
                    torch.zeros_like(x, dtype=self._dtype if x.is_floating_point() else x.dtype)
                    for x in tensors
                ]
                self._replay, self._output = capture(
                    lambda: self._module(*self._inputs), self._stream
                )
            if self._beside:
                stream.wait_stream(caller)
            for fixed, tensor, operand in zip(self._inputs, tensors, inputs, strict=True):
                if isinstance(operand, Pending):
                    stream.wait_event(operand.written)
                if tensor.is_cuda:  # or its memory could be reused before this stream has read it
                    tensor.record_stream(stream)
                fixed.copy_(tensor)
            self._replay()
            output = self._output.clone()  # the state keeps it beyond the next replay
        return Pending(output, stream.record_event()) if self._beside else output
