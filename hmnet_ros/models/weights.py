"""Our own weight files: safetensors that carry their architecture, classes and a format version."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeVar

import safetensors.torch
import torch
from torch import Tensor

from hmnet_ros.common.files import written_whole
from hmnet_ros.errors import ModelError
from hmnet_ros.models.ceutrack import CEUTrack, TrackerSpec
from hmnet_ros.models.hmnet import HMNet
from hmnet_ros.models.specs import FORMAT_VERSION, HEADER_KEY, read_header, reading, specs_in

# CEUTrack's checkpoint also holds objects of these classes. Each is read as an empty stand-in.
_STAND_INS: list[Any] = [
    (type("StandIn", (), {}), f"lib.train.admin.{name}")
    for name in (
        "stats.AverageMeter",
        "stats.StatValue",
        "settings.Settings",
        "local.EnvironmentSettings",
    )
]

Model = HMNet | CEUTrack
ModelT = TypeVar("ModelT", bound=Model)


def save_weights(model: Model, path: Path, half: bool = False) -> None:
    """``half`` stores weight matrices in float16, as the bundled HMNet does to halve its file."""
    tensors = {
        name: (tensor.half() if half and tensor.ndim > 1 else tensor).cpu().contiguous()
        for name, tensor in model.state_dict().items()
    }
    header = json.dumps({"format": FORMAT_VERSION, "specs": stored_specs(model)})
    with written_whole(path) as partial:
        partial.write_bytes(safetensors.torch.save(tensors, {HEADER_KEY: header}))


def stored_specs(model: Model) -> list[dict[str, Any]]:
    """The spec of each head, as a dictionary."""
    return [*map(asdict, model.specs.values())]


def build_model(header: Mapping[str, Any]) -> Model:
    """An untrained model, from the header of a weight file or from a checkpoint."""
    first, *others = specs_in(header).values()
    return CEUTrack(first) if isinstance(first, TrackerSpec) else HMNet(first, *others)


def migrated(tensors: Mapping[str, Tensor], model: Model, version: int) -> dict[str, Tensor]:
    """The tensors of a weight file or a checkpoint of this version, under the present names."""
    if version >= 4 or not isinstance(model, HMNet):
        return dict(tensors)
    renames = (
        (r"^head\.", f"heads.{model.spec.task}."),
        (r"^backbone\.detail\.", f"backbone.details.{model.spec.task}."),
        (r"^backbone\.encoder\.stem\.blocks\.1", "backbone.encoder.fine"),
        (r"^backbone\.encoder\.stem\.blocks\.0", "backbone.encoder.stem.blocks"),
    )
    return {renamed(name, renames): tensor for name, tensor in tensors.items()}


def load_weights(path: Path) -> Model:
    """Raises :class:`ModelError` if the file is damaged, foreign or from a later release."""
    with reading(path):
        header = read_header(path)
        model, tensors = build_model(header), safetensors.torch.load_file(path)
        return load_strict(model, migrated(tensors, model, header["format"]), path)


def read_torch_file(path: Path) -> Any:
    """The tensors and plain containers in a ``torch.save`` file. No code in it is run."""
    try:
        with torch.serialization.safe_globals(_STAND_INS):
            return torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # unpickling junk can raise anything
        cause = type(error).__name__
        raise ModelError(f"{path} is damaged, or holds more than tensors ({cause})") from error


def read_state_dict(path: Path) -> dict[str, Tensor]:
    """Bare, or wrapped as HMNet's or CEUTrack's authors do."""
    content = read_torch_file(path)
    if isinstance(content, dict):
        content = content.get("state_dict", content.get("net", content))
    if not isinstance(content, dict) or not all(isinstance(t, Tensor) for t in content.values()):
        raise ModelError(f"{path} holds no state dictionary")
    return content


def renamed(name: str, renames: Iterable[tuple[str, Any]]) -> str:
    """After each pattern's replacement in turn."""
    for pattern, replacement in renames:
        name = re.sub(pattern, replacement, name)
    return name


def load_strict(model: ModelT, tensors: Mapping[str, Tensor], source: Path) -> ModelT:
    """The model in evaluation mode, with exactly these tensors."""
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
    model.eval()
    return model
