"""Our own weight files: safetensors that carry their architecture, classes and a format version."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from hmnet_ros.errors import ModelError
from hmnet_ros.files import written_whole
from hmnet_ros.models.hmnet import Architecture, HMNet, ModelSpec

FORMAT_VERSION = 1
_KEY = "hmnet_ros"


def save_weights(model: HMNet, path: Path) -> None:
    tensors = {name: tensor.cpu().contiguous() for name, tensor in model.state_dict().items()}
    header = json.dumps({"format": FORMAT_VERSION, "spec": asdict(model.spec)})
    with written_whole(path) as partial:
        partial.write_bytes(safetensors.torch.save(tensors, {_KEY: header}))


def load_weights(path: Path) -> HMNet:
    """Raises :class:`ModelError` if the file is damaged, foreign or from a later release."""
    try:
        with safetensors.safe_open(path, framework="pt") as file:
            header = json.loads((file.metadata() or {})[_KEY])
        if header["format"] > FORMAT_VERSION:
            raise ModelError(f"{path} has format {header['format']}: upgrade hmnet_ros to read it")
        spec = _with_tuples(header["spec"])
        spec["architecture"] = Architecture(**_with_tuples(spec["architecture"]))
        return build(ModelSpec(**spec), safetensors.torch.load_file(path), path)
    except (safetensors.SafetensorError, OSError, KeyError, TypeError, ValueError) as error:
        raise ModelError(f"{path} is damaged or not an hmnet_ros model ({error})") from error


def read_torch_file(path: Path) -> Any:
    """The tensors and plain containers in a ``torch.save`` file. No code in it is run."""
    try:
        return torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # unpickling junk can raise anything
        cause = type(error).__name__
        raise ModelError(f"{path} is damaged, or holds more than tensors ({cause})") from error


def build(spec: ModelSpec, tensors: Mapping[str, Tensor], source: Path) -> HMNet:
    """A model in evaluation mode, with exactly these tensors."""
    model = HMNet(spec)
    wanted = model.state_dict()
    faults = {
        "missing": wanted.keys() - tensors.keys(),
        "unknown": tensors.keys() - wanted.keys(),
        "misshapen": {
            k for k in wanted.keys() & tensors.keys() if wanted[k].shape != tensors[k].shape
        },
        "non-finite": {k for k, tensor in tensors.items() if not tensor.isfinite().all()},
    }
    for fault, names in faults.items():
        if names:
            raise ModelError(f"{source} has {len(names)} {fault} tensors, such as {min(names)}")
    model.load_state_dict(tensors)
    return model.eval()


def _with_tuples(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(v) if isinstance(v, list) else v for name, v in fields.items()}
