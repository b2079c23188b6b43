"""Runs one graph in ONNX Runtime, on the provider that was asked for and on no other."""

from __future__ import annotations

import os
import threading
import warnings
from typing import Any, NamedTuple

from hmnet_ros.errors import ModelError, SettingError, reraise
from hmnet_ros.models.graphs.graph_set import Arrays, GraphSet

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


class Session:
    """One graph, made ready in its first call. Only that call's shapes are accepted afterwards."""

    def __init__(self, graphs: GraphSet, name: str, device: str, threads: int) -> None:
        self._name, self._device, self._threads = name, device, threads
        self._graph: Any = graphs.load(name)
        self.inputs = [declared.name for declared in self._graph.graph.input]
        self.outputs = [declared.name.removesuffix(".out") for declared in self._graph.graph.output]
        self._session: Any = None
        self._lock = threading.Lock()

    def __call__(self, feed: Arrays) -> list[Any]:
        if self._session is not None:
            return self._session.run(None, feed)
        failure = f"the graph {self._name} does not run on {self._device}"
        with self._lock, reraise(ModelError, failure, Exception):  # its errors share no other base
            self._session, self._graph = self._session or self._prepared(feed), None
            return self._session.run(None, feed)

    def _prepared(self, feed: Arrays) -> Any:
        """With its inputs' shapes declared, all sizes in a graph become constants."""
        for declared in self._graph.graph.input:
            sides = declared.type.tensor_type.shape.dim
            for side, length in zip(sides, feed[declared.name].shape, strict=True):
                side.dim_value = length
        for declared in self._graph.graph.output:
            declared.type.tensor_type.ClearField("shape")
        if self._device == "cpu":
            return self._create()
        try:
            return self._create(("session.disable_cpu_ep_fallback", "1"))
        except Exception:
            session = self._create()
            warnings.warn(f"{self._device} leaves part of {self._name} to the CPU", stacklevel=1)
            return session

    def _create(self, *entries: tuple[str, str]) -> Any:
        options, providers = onnxruntime.SessionOptions(), providers_for(self._device)
        options.intra_op_num_threads, options.log_severity_level = self._threads, 3
        options.enable_cpu_mem_arena = False  # one for each graph would hold twice the memory
        # Each graph has its own pool, whose idle threads must not keep a core from the next.
        for entry in (("session.force_spinning_stop", "1"), *entries):
            options.add_session_config_entry(*entry)
        session = onnxruntime.InferenceSession(
            self._graph.SerializeToString(), options, providers, enable_fallback=False
        )
        session.disable_fallback()
        if providers[0][0] not in session.get_providers():
            raise ModelError(
                f"{providers[0][0]} did not start, so device {self._device} cannot be used: "
                "check its libraries and its driver, or set device to cpu"
            )
        return session
