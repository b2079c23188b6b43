"""Runs a stateless torch module in ONNX Runtime, which fuses its layers into one native call."""

from __future__ import annotations

import io
import warnings

import onnxruntime
import torch
from torch import Tensor, nn


class OnnxOperator(nn.Module):
    """Stands in for a module. The shapes of its first call are the only ones it accepts."""

    def __init__(self, module: nn.Module, threads: int) -> None:
        super().__init__()
        self._module = module
        self._threads = threads
        self._session: onnxruntime.InferenceSession | None = None

    def forward(self, *inputs: Tensor) -> Tensor:
        feed = {f"x{index}": tensor.numpy() for index, tensor in enumerate(inputs)}
        if self._session is None:
            self._session = self._export(inputs, list(feed))
            del self._module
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
