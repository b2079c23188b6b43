"""Runs graphs in ONNX Runtime, on the provider that was asked for and on no other."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from hmnet_ros.common.system import return_freed_memory
from hmnet_ros.errors import ModelError, SettingError, reraise
from hmnet_ros.models.graphs.graph_set import Arrays, GraphSet
from hmnet_ros.models.graphs.protos import ModelProto

# ONNX Runtime reports its use to Microsoft from the moment of its import, unless told not to.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
import onnxruntime

onnxruntime.disable_telemetry_events()  # in case the program imported it first


class _Provider(NamedTuple):
    names: tuple[str, ...]
    """The first is the one. Any other takes the operators that it lacks, on the same device."""
    package: str


_PROVIDERS = {
    "cpu": _Provider(("CPUExecutionProvider",), "onnxruntime"),
    "cuda": _Provider(("CUDAExecutionProvider",), "onnxruntime-gpu"),
    "tensorrt": _Provider(
        ("TensorrtExecutionProvider", "CUDAExecutionProvider"), "onnxruntime-gpu"
    ),
    "openvino": _Provider(("OpenVINOExecutionProvider",), "onnxruntime-openvino"),
}


def providers_for(device: str) -> list[tuple[str, dict[str, str]]]:
    """Their names and options. Raises :class:`SettingError` if this ONNX Runtime lacks them."""
    kind, _, which = device.partition(":")
    names, package = _PROVIDERS[kind]
    if names[0] not in onnxruntime.get_available_providers():
        raise SettingError(
            f"device {device} needs {names[0]}, which the installed ONNX Runtime lacks: "
            f"install {package} in its place, or set device to cpu"
        )
    options = {"device_id" if which.isdecimal() else "device_type": which} if which else {}
    return [(name, options) for name in names]


@cache
def _shared_arena() -> tuple[str, str]:
    """The entry by which all graphs take their buffers from one pool, which grows only as asked."""
    kinds = onnxruntime.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, onnxruntime.OrtMemType.DEFAULT
    sizes = onnxruntime.OrtArenaCfg({"arena_extend_strategy": 1})
    with suppress(Exception):  # the program has registered one of its own, which serves as well
        onnxruntime.create_and_register_allocator(onnxruntime.OrtMemoryInfo("Cpu", *kinds), sizes)
    return "session.use_env_allocators", "1"


class Session:
    """One graph, for inputs of the shapes that these have. Inputs that it lacks are passed over.

    Raises:
        ModelError: If the graph is damaged, or does not run on the device.
    """

    def __init__(
        self, graphs: GraphSet, name: str, inputs: Arrays, device: str, threads: int
    ) -> None:
        self.name, self._device, self._threads = name, device, threads
        # The errors of ONNX Runtime share no other base.
        with reraise(ModelError, f"the graph {name} does not run on {device}", Exception):
            self._session = self._on_device(_specialised(graphs.load(name), inputs))
            self.inputs = [declared.name for declared in self._session.get_inputs()]
            self.outputs = [x.name.removesuffix(".out") for x in self._session.get_outputs()]
        return_freed_memory()

    def __call__(self, feed: Arrays) -> list[Any]:
        return self._session.run(None, feed)

    def _on_device(self, graph: bytes) -> Any:
        if self._device == "cpu":
            return self._create(graph)
        try:
            return self._create(graph, ("session.disable_cpu_ep_fallback", "1"))
        except Exception:
            session = self._create(graph)
            warnings.warn(f"{self._device} leaves part of {self.name} to the CPU", stacklevel=1)
            return session

    def _create(self, graph: bytes, *entries: tuple[str, str]) -> Any:
        options, providers = onnxruntime.SessionOptions(), providers_for(self._device)
        options.intra_op_num_threads, options.log_severity_level = self._threads, 3
        options.enable_mem_pattern = False  # it would hold a second set of buffers
        # Each graph has its own pool, whose idle threads must not keep a core from the next.
        for entry in (("session.force_spinning_stop", "1"), _shared_arena(), *entries):
            options.add_session_config_entry(*entry)
        session = onnxruntime.InferenceSession(graph, options, providers, enable_fallback=False)
        session.disable_fallback()
        session._model_bytes = None  # a copy of the weights, kept only for a fall-back
        if providers[0][0] not in session.get_providers():
            raise ModelError(
                f"{providers[0][0]} did not start, so device {self._device} cannot be used: "
                "check its libraries and its driver, or set device to cpu"
            )
        return session


def _specialised(model: ModelProto, inputs: Arrays) -> bytes:
    """With its inputs' shapes declared, all sizes in a graph become constants."""
    for declared in model.graph.input:
        sides = declared.type.tensor_type.shape.dim
        for side, length in zip(sides, inputs[declared.name].shape, strict=True):
            side.dim_value = length
    for declared in model.graph.output:
        declared.type.tensor_type.ClearField("shape")
    return model.SerializeToString()


class Sessions:
    """A model's graphs. Each is made ready in its first call, which fixes its shapes."""

    def __init__(self, graphs: GraphSet, device: str, threads: int) -> None:
        self._create = partial(Session, graphs, device=device, threads=threads)
        self.ready: dict[str, Session] = {}

    def run(
        self, name: str, inputs: Mapping[str, Any], read: Callable[[Any], Any] = np.asarray
    ) -> list[Any]:
        """``read`` gives an input's array. It is called only for those that the graph takes."""
        if name not in self.ready:
            self.ready[name] = self._create(name, {key: read(x) for key, x in inputs.items()})
        session = self.ready[name]
        return session({key: read(inputs[key]) for key in session.inputs})
