"""The CEUTrack authors' checkpoint: how its tensors map onto our modules."""

from __future__ import annotations

from pathlib import Path

from torch import Tensor

from hmnet_ros.errors import ModelError
from hmnet_ros.models.ceutrack import VARIANTS, CEUTrack, TrackerSpec
from hmnet_ros.models.weights import load_strict, renamed

_UNUSED = ("backbone.cls_token", "backbone.pos_embed")
_RENAMES = (
    (r"^backbone\.", ""),
    (r"^pos_embed_z", "template_positions"),
    (r"^pos_embed_x", "search_positions"),
    (r"^patch_embed\.proj", "projections.0.colour"),
    (r"^pos_embed_event\.proj", "projections.0.events"),
    (r"^pos_embed_event\.pos_embedding", "projections.0.coordinates"),
    (r"\.norm1", ".norm"),
    (r"\.norm2", ".mlp.norm"),
    (r"\.attn", ""),
    (r"^box_head\.conv(\d)_([a-z]+)", lambda m: f"head.{m[2]}.{int(m[1]) - 1}"),
    (r"^head\.ctr", "head.score"),
)


def is_released(tensors: dict[str, Tensor]) -> bool:
    return "backbone.pos_embed_z" in tensors


def load_released(tensors: dict[str, Tensor], path: Path) -> CEUTrack:
    if any(name.startswith("adapter.") for name in tensors):
        raise ModelError(f"{path} has an adapter, which the released configuration has not")
    ours = {renamed(name, _RENAMES): t for name, t in tensors.items() if name not in _UNUSED}
    if (name := "projections.0.coordinates.weight") in ours:
        ours[name] = ours[name][..., None]
    spec = TrackerSpec(VARIANTS["released"], "unknown data, in the format of CEUTrack's release")
    return load_strict(CEUTrack(spec), ours, path)
