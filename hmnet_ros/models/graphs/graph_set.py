"""A model as ONNX graphs, and the two places where those are stored. None of it needs torch."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from hmnet_ros.errors import ModelError, reraise
from hmnet_ros.models.graphs.protos import ModelProto, TensorProto
from hmnet_ros.models.specs import MANIFEST, read_manifest, reading

REFERENCE = "reference.safetensors"
BUNDLED_GRAPHS = Path(__file__).parent / "bundled"
"""A folder for each bundled weight file, with its graphs but not its weights."""

START = "start"
QUERY, ATTENTION, MERGE = (f"event_write.{name}" for name in ("query", "attention", "merge"))
ATTENTION_TABLE = ("table_place", "table_time", "table_scale", "table_bias")
EVENT_CAPACITY = 4096
"""The events in one call of the attention's graph."""
TEMPLATE_INPUTS = ("template_patch", "template_voxels")
SEARCH_INPUTS = ("template", "search_patch", "search_voxels")

Arrays = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class GraphSet:
    specs: dict[str, Any]
    """By task."""
    names: tuple[str, ...]
    load: Callable[[str], ModelProto]
    """Gives a graph by its name, with its weights."""
    folder: Path | None = None
    """Set for an exported model."""
    size: tuple[int, ...] = ()
    """The width and height for which an HMNet was exported."""

    @property
    def details(self) -> list[str]:
        """The tasks whose heads read a frame's detail or a snapshot."""
        return [task for task in self.specs if f"details.{task}" in self.names]

    def reference(self) -> Arrays:
        """An exported model's reference inputs and outputs."""
        assert self.folder
        with reading(self.folder / REFERENCE):
            return safetensors.numpy.load_file(self.folder / REFERENCE)


def with_weights(graph: ModelProto, weight_of: Callable[[str], Any]) -> ModelProto:
    """A copy in which each input for which ``weight_of`` gives an array is a constant."""
    filled = ModelProto()
    filled.CopyFrom(graph)
    del filled.graph.input[:]
    for declared in graph.graph.input:
        if (weight := weight_of(declared.name)) is None:
            filled.graph.input.append(declared)
        else:
            filled.graph.initializer.add(
                name=declared.name,
                dims=weight.shape,
                data_type=TensorProto.FLOAT,
                raw_data=np.asarray(weight, "<f4").tobytes(),
            )
    return filled


def bundled_graphs(weights: Path, specs: dict[str, Any]) -> GraphSet:
    folder = BUNDLED_GRAPHS / weights.stem

    def load(name: str) -> ModelProto:
        with reading(weights), safetensors.safe_open(weights, "np") as file:
            stored = set(file.keys())
            return with_weights(
                _read(folder, name), lambda key: file.get_tensor(key) if key in stored else None
            )

    return GraphSet(specs, tuple(path.stem for path in folder.glob("*.onnx")), load)


def exported_graphs(folder: Path, specs: dict[str, Any]) -> GraphSet:
    """Raises :class:`ModelError` if the manifest is damaged, or from a later release."""
    with reading(folder / MANIFEST):
        manifest = read_manifest(folder)
        names, size = tuple(manifest["graphs"]), tuple(manifest["preprocessing"].get("size", ()))
    return GraphSet(specs, names, lambda name: _read(folder / "graphs", name), folder, size)


def _read(folder: Path, name: str) -> ModelProto:
    path = folder / f"{name}.onnx"
    with reraise(ModelError, f"{path} is missing or damaged", OSError, DecodeError):
        return ModelProto.FromString(path.read_bytes())
