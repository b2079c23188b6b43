"""The authors' checkpoints: which there are, and how their tensors map onto our modules."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from math import prod
from pathlib import Path

import torch
from torch import Tensor

from hmnet_ros.errors import ModelError
from hmnet_ros.models.hmnet import VARIANTS, HMNet, ModelSpec
from hmnet_ros.models.hmnet.architecture import coarser
from hmnet_ros.models.weights import build, read_torch_file

RELEASE_URL = "https://github.com/hamarh/HMNet_pth/releases/download/v0.2.0"
LICENCE = "CC BY-SA 4.0, by Hamaguchi et al. (AIST)"


@dataclass(frozen=True)
class Published:
    file_name: str
    spec: ModelSpec


def _gen1(variant: str, suffix: str, clips: str) -> Published:
    trained_on = f"GEN1 (real driving, events only), {clips} clips"
    spec = ModelSpec(VARIANTS[variant], ("car", "pedestrian"), (304, 240), trained_on)
    return Published(f"gen1_hmnet_{variant}{suffix}.pth", spec)


PUBLISHED = {
    f"gen1-{variant.lower()}{name}": _gen1(variant, suffix, clips)
    for name, suffix, clips in (("", "_tbptt", "8.1 s"), ("-stage1", "", "200 ms"))
    for variant in ("B1", "L1", "B3", "L3")
}

# From the authors' names to ours, applied in order.
_RENAMES = (
    (r"^backbone\.memory1\.embed\.(\w+)\.embed", r"backbone.event_write.table.\1"),
    (r"(table\.\w+)\.0\.linear", r"\1.fc1"),
    (r"(table\.\w+)\.0\.norm", r"\1.norm"),
    (r"(table\.\w+)\.1\.linear", r"\1.fc2"),
    (r"\.norm_mlp\.", ".ffn.norm."),
    (r"\.mlp\.", ".ffn."),
    (r"memory1\.write_bottom_up", "event_write"),
    (r"event_write\.norm_input", "event_write.table.norm"),
    (r"event_write\.attn\.kv", "event_write.table.kv"),
    (r"event_write\.norm_latent", "event_write.query.norm"),
    (r"event_write\.attn\.q\.", "event_write.query.linear."),
    (r"event_write\.attn\.dustbin_weights", "event_write.attention.gate"),
    (r"event_write\.(?:attn\.)?(proj|ffn)", r"event_write.merge.\1"),
    (r"write_top_down\.ffn", "down_write"),
    (r"write_bottom_up\.input_resize", "up_write.encoder"),
    (r"write_bottom_up", "up_write"),
    (r"memory3\.write_image", "image_write"),
    (r"image_encoder\.0\.conv(\d)", lambda m: f"encoder.stem.{int(m[1]) - 1}"),
    (
        r"image_encoder\.(\d)\.res\d_(\d)",
        lambda m: f"encoder.stages.{int(m[1]) - 1}.{int(m[2]) - 1}",
    ),
    (r"(stages\.\d\.\d)\.downsample", r"\1.shortcut"),
    (r"\.residual\.", "."),
    (r"_write\.norm_latent", "_write.attention.norm_queries"),
    (r"_write\.norm_(input|image)", "_write.attention.norm_source"),
    (r"message_gen\.norm_input", "message.attention.norm_queries"),
    (r"message_gen\.norm_latent", "message.attention.norm_source"),
    (r"message_gen\.input_resize\.downsample\.reductions\.0", "message.downsample"),
    (r"message_gen\.input_resize(\.downsample)?", "message"),
    (r"message_gen\.out_proj", "message.out"),
    (r"message_gen", "message"),
    (r"\.attn(\.qkv)?\.", ".attention."),
    (r"relative_position_bias\.position_embedding_table", "position_bias"),
    (r"update\.(\d)", r"update.blocks.\1"),
    (r"update_norm", "update.norm"),
    (r"norm_out", "readout.norm_in"),
    (r"proj_out", "readout"),
    (r"init_latent", "initial"),
    (r"memory(\d)", lambda m: f"memories.{int(m[1]) - 1}"),
    (r"^neck\.extra_convs\.(\d)", lambda m: f"head.neck.p{int(m[1]) + 2}"),
    (r"^neck\.pyramid_fuse\.0\.fuse\.0\.out_conv", "head.neck.u2"),
    (r"^neck\.pyramid_fuse\.0\.fuse\.1\.out_conv", "head.neck.p3"),
    (r"^neck\.pyramid_fuse\.1\.fuse\.(\d)\.out_conv", lambda m: f"head.neck.p{int(m[1]) + 1}"),
    (r"^bbox_head", "head"),
)


def translate(tensors: dict[str, Tensor], spec: ModelSpec) -> dict[str, Tensor]:
    """The authors' tensors under our names, with each initial memory laid out as a grid."""
    ours = {}
    for theirs, tensor in tensors.items():
        name = theirs
        for pattern, replacement in _RENAMES:
            name = re.sub(pattern, replacement, name)
        if not name.endswith("relative_position_indices"):  # a constant
            ours[name] = tensor
    for level in range(spec.architecture.levels):
        name = f"backbone.memories.{level}.initial"
        rows, columns = coarser(spec.architecture.initial_grid, level)
        if name in ours and ours[name].shape[:2] == (1, rows * columns):
            ours[name] = ours[name].unflatten(1, (rows, columns))
    return ours


def load_published(path: Path, spec: ModelSpec, sensor: tuple[int, int] | None = None) -> HMNet:
    """Load a bare or a wrapped state dictionary strictly."""
    content = read_torch_file(path)
    tensors = content.get("state_dict", content) if isinstance(content, dict) else None
    if not isinstance(tensors, dict) or not all(isinstance(t, Tensor) for t in tensors.values()):
        raise ModelError(f"{path} holds no state dictionary")
    arch, initial = spec.architecture, tensors.get("backbone.memory1.init_latent", torch.empty(0))
    if sensor and initial.shape[1:2] == (prod(arch.grid(*sensor)),) != (prod(arch.initial_grid),):
        spec = replace(
            spec, sensor=sensor, architecture=replace(arch, initial_grid=arch.grid(*sensor))
        )
    return build(spec, translate(tensors, spec), path)
