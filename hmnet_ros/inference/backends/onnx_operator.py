"""Runs a stateless torch module in ONNX Runtime, which fuses its layers into one native call."""

from __future__ import annotations

import io
import os
import warnings
from concurrent.futures import Executor, Future
from typing import Any

import torch
from torch import Tensor, nn

# ONNX Runtime reports its use to Microsoft from the moment of its import, unless told not to.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
import onnxruntime

onnxruntime.disable_telemetry_events()  # in case the program imported it first

Operand = Tensor | Future[Tensor]


class OnnxOperator(nn.Module):
    """Stands in for a module. The shapes of its first call are the only ones it accepts.

    Given a ``background``, it runs there and returns a future. Every operator takes such futures
    as inputs, and waits for them, so results do not depend on timing.
    """

    def __init__(self, module: nn.Module, threads: int, background: Executor | None = None) -> None:
        super().__init__()
        self._module, self._threads, self._background = module, threads, background
        self._session: Any = None

    def forward(self, *inputs: Operand) -> Operand:
        if self._session is None:
            names = [f"x{i}" for i in range(len(inputs))]
            self._session = self._export(tuple(map(_resolved, inputs)), names)
            self._read = {x.name: names.index(x.name) for x in self._session.get_inputs()}
            del self._module
        return self._background.submit(self._run, inputs) if self._background else self._run(inputs)

    def _run(self, inputs: tuple[Operand, ...]) -> Tensor:
        feed = {name: _resolved(inputs[i]).numpy() for name, i in self._read.items()}
        return torch.from_numpy(self._session.run(None, feed)[0])

    def _export(self, inputs: tuple[Tensor, ...], names: list[str]) -> onnxruntime.InferenceSession:
        graph = io.BytesIO()
        # The tracing exporter takes a tenth of a second where its successor takes several. It warns
        # of its age, and of shapes becoming constants, which is the intent.
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            torch.onnx.export(
                self._module,
                inputs,
                graph,  # type: ignore[arg-type]
                input_names=names,
                opset_version=17,
                dynamo=False,
            )
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = self._threads
        options.log_severity_level = 3
        # Each operator has its own pool, whose idle threads must not keep a core from the next.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        return onnxruntime.InferenceSession(graph.getvalue(), options, ["CPUExecutionProvider"])


def _resolved(x: Operand) -> Tensor:
    return x.result() if isinstance(x, Future) else x
