"""ONNX's message classes, without the rest of its package, whose import takes most of a second."""

from __future__ import annotations

import sys
from importlib import import_module
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from typing import TYPE_CHECKING, Any

_NAME = "onnx.onnx_ml_pb2"


def _messages() -> Any:
    package = None if "onnx" in sys.modules else find_spec("onnx")
    spec = package and PathFinder.find_spec(_NAME, package.submodule_search_locations)
    if spec and spec.loader:
        module = module_from_spec(spec)
        spec.loader.exec_module(module)
        return sys.modules.setdefault(_NAME, module)  # so that onnx itself gets the same classes
    return import_module(_NAME)


if TYPE_CHECKING:
    from onnx import ModelProto, TensorProto
else:
    _module = _messages()
    ModelProto, TensorProto = _module.ModelProto, _module.TensorProto

__all__ = ["ModelProto", "TensorProto"]
