"""Writes a model as a folder of graphs, with a manifest and a reference input and output."""

from __future__ import annotations

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import safetensors.numpy
import torch

from hmnet_ros.common.output_folder import OutputFolder
from hmnet_ros.events import STEP_NS
from hmnet_ros.events.data import check_sensor
from hmnet_ros.models.ceutrack import CEUTrack
from hmnet_ros.models.ceutrack.architecture import SEARCH, SEATS, TEMPLATE
from hmnet_ros.models.ceutrack.crops import noise_crops
from hmnet_ros.models.graphs.builder import OPSET
from hmnet_ros.models.graphs.graph_set import (
    EVENT_CAPACITY,
    REFERENCE,
    SEARCH_INPUTS,
    TEMPLATE_INPUTS,
    Arrays,
)
from hmnet_ros.models.graphs.operators import traced
from hmnet_ros.models.hmnet import CYCLE, WARM_UP_STEPS, Z3_DELAY_STEPS, HMNet, batch_inputs
from hmnet_ros.models.hmnet.architecture import TIME_BINS
from hmnet_ros.models.hmnet.inputs.noise import REFERENCE_STEPS, noise_inputs
from hmnet_ros.models.hmnet.inputs.stream import snapshot_constants
from hmnet_ros.models.hmnet.schedule import head_calls, schedule
from hmnet_ros.models.specs import EXPORT_FORMAT_VERSION, MANIFEST, TOLERANCE
from hmnet_ros.models.weights import stored_specs
from hmnet_ros.models.zoo import ModelName, load_model


@torch.no_grad()
def export_model(
    name: ModelName, folder: Path, sensor: tuple[int, int] | None = None, overwrite: bool = False
) -> dict[str, Any]:
    """Returns the manifest.

    Args:
        name: Any model but an exported one.
        folder: Where it goes. Other files there are left alone.
        sensor: The camera's width and height. By default, those that the model was trained for. A
            tracker's graphs do not depend on them.
        overwrite: Whether an earlier export may be replaced.

    Raises:
        ModelError: If the model cannot be had.
        SettingError: If the sensor is too large, or an earlier export is in the way.
    """
    if sensor:
        check_sensor(*sensor)
    output = OutputFolder(folder, [MANIFEST, REFERENCE, "graphs"], overwrite)
    model = load_model(name, sensor)
    if isinstance(model, HMNet):
        sensor = sensor or model.spec.sensor
        graphs = traced(model, model.spec.size(*sensor))
        facts, reference = _hmnet_facts(model, sensor), _hmnet_reference(model, sensor)
    else:
        graphs, facts, reference = traced(model), _tracker_facts(model), _tracker_reference(model)
    with output.writing():
        described = {}
        for operator in graphs.names:
            file, graph = f"graphs/{operator}.onnx", graphs.load(operator)
            output.new_file(file).write_bytes(graph.SerializeToString())
            described[operator] = {"file": file} | _tensors_of(graph.graph)
        manifest = {
            "format": EXPORT_FORMAT_VERSION,
            "opset": OPSET,
            "specs": stored_specs(model),
            **facts,
            "graphs": described,
            "reference": {"file": REFERENCE, "tolerance": TOLERANCE},
        }
        contiguous = {key: np.ascontiguousarray(array) for key, array in reference.items()}
        output.new_file(REFERENCE).write_bytes(safetensors.numpy.save(contiguous))
        output.new_file(MANIFEST).write_text(json.dumps(manifest, indent=1) + "\n")
    return manifest


def _tensors_of(graph: onnx.GraphProto) -> dict[str, Any]:
    def described(tensor: onnx.TypeProto.Tensor) -> dict[str, Any]:
        kind = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type).name
        return {"type": kind, "shape": [side.dim_value for side in tensor.shape.dim]}

    return {
        key: {value.name: described(value.type.tensor_type) for value in values}
        for key, values in (("inputs", graph.input), ("outputs", graph.output))
    }


def _hmnet_facts(model: HMNet, sensor: tuple[int, int]) -> dict[str, Any]:
    spec, arch, details = model.spec, model.spec.architecture, model.backbone.details.keys()
    size = spec.size(*sensor)
    rows, columns = arch.grid(*size)
    frames = {
        "channels": arch.image_channels,
        "grey": arch.image_channels == 1 or spec.grey_frames,
        "mean": spec.image_mean,
        "std": spec.image_std,
        "chosen_phase": 1,
        "taken_phase": 1 + Z3_DELAY_STEPS,
    }
    return {
        "preprocessing": {
            "sensor": sensor,
            "scale": spec.scale(*sensor),
            "size": size,
            "step_ns": STEP_NS,
            "events": {
                "stride": arch.stride,
                "columns": columns,
                "time_bins": TIME_BINS,
                "capacity": EVENT_CAPACITY,
                "padding_cell": rows * columns,
            },
            "frames": frames if spec.uses_frames else None,
            "snapshots": snapshot_constants() if arch.pyramid else None,
        },
        "schedule": {
            "cycle": CYCLE,
            "warm_up_steps": WARM_UP_STEPS,
            "step": [call._asdict() for call in schedule(arch, details, Z3_DELAY_STEPS)],
            "heads": {
                task: [call._asdict() for call in head_calls(arch, details, task)]
                for task in model.specs
            },
        },
        "postprocessing": {
            "head_grid": arch.head_grid(*size),
            "head_stride": arch.head_stride,
            "candidate_levels": arch.candidate_levels,
            "boxes_vote": arch.pyramid > 0,
            "maps_are_cut": arch.subcells > 1,
        },
    }


def _hmnet_reference(model: HMNet, sensor: tuple[int, int]) -> Arrays:
    size = model.spec.size(*sensor)
    arrays: Arrays = {}
    grid = model.spec.architecture.grid(*size)
    state = model.backbone.initial_state(1, grid, Z3_DELAY_STEPS)
    for step in noise_inputs(model.spec, size, state, REFERENCE_STEPS):
        inputs = step.named()
        inputs["cell"], inputs["kind"] = inputs.pop("events")
        arrays |= {f"{state.step}/{name}": array for name, array in inputs.items()}
        model.backbone.step(state, *batch_inputs([step], grid, torch.device("cpu")))
    return arrays | {task: model(state, task).numpy() for task in model.specs}


def _tracker_facts(model: CEUTrack) -> dict[str, Any]:
    crops = {"template_factor": TEMPLATE, "search_factor": SEARCH, "seats_per_token": SEATS}
    return {
        "preprocessing": crops | asdict(model.spec.architecture),
        "schedule": {"target": ["template"], "frame": ["search"]},
    }


def _tracker_reference(model: CEUTrack) -> Arrays:
    crops = noise_crops(model.spec.architecture)
    tensors = {name: torch.from_numpy(array) for name, array in crops.items()}
    tensors["template"] = model.template(*(tensors[name] for name in TEMPLATE_INPUTS))
    return crops | {"maps": model(*(tensors[name] for name in SEARCH_INPUTS)).numpy()}
