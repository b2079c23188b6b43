"""The authors' checkpoints: how their tensors map onto our modules."""

from __future__ import annotations

from dataclasses import replace
from math import prod
from pathlib import Path

import torch
from torch import Tensor

from hmnet_ros.errors import ModelError
from hmnet_ros.models.catalogue import published_spec
from hmnet_ros.models.hmnet import HMNet, ModelSpec
from hmnet_ros.models.hmnet.architecture import coarser
from hmnet_ros.models.weights import load_strict, renamed

_INITIAL = "backbone.memory1.init_latent"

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
    (r"^(seg|reg)_head\.head", "head.predictor"),
    (r"^aux_head\.head", "head.auxiliary"),
    (r"(predictor|auxiliary)\.0", r"\1"),
    (r"(predictor|auxiliary)\.1\.conv", r"\1.out"),
)
_TOP_DOWN_NECK = (
    (r"^neck\.extra_convs\.(\d)", lambda m: f"head.neck.strided.p{int(m[1]) + 2}"),
    (r"^neck\.pyramid_fuse\.0\.fuse\.(\d)\.out_conv", lambda m: f"head.neck.p{int(m[1]) + 1}"),
)


def translate(tensors: dict[str, Tensor], spec: ModelSpec) -> dict[str, Tensor]:
    """The authors' tensors under our names, with each initial memory laid out as a grid."""
    top_down = spec.architecture.levels == 1 and any(n.startswith("seg_head.") for n in tensors)
    by_task = r"^head\.", f"heads.{spec.task}."
    ours, renames = {}, (*(_TOP_DOWN_NECK if top_down else ()), *_RENAMES, by_task)
    for theirs, tensor in tensors.items():
        name = renamed(theirs, renames)
        if not name.endswith("relative_position_indices"):  # a constant
            ours[name] = tensor
    for level in range(spec.architecture.levels):
        name = f"backbone.memories.{level}.initial"
        rows, columns = coarser(spec.architecture.initial_grid, level)
        if name in ours and ours[name].shape[:2] == (1, rows * columns):
            ours[name] = ours[name].unflatten(1, (rows, columns))
    return ours


def _spec_from_keys(tensors: dict[str, Tensor], path: Path) -> ModelSpec:
    def has(prefix: str) -> bool:
        return any(name.startswith(prefix) for name in tensors)

    if has("reg_head."):
        raise ModelError(
            f"{path} is a depth model, whose keys do not tell MVSEC from Eventscape: "
            "give it its published name, such as mvsec_hmnet_B3.pth"
        )
    if _INITIAL not in tensors:
        raise ModelError(f"{path} is not an HMNet or a CEUTrack checkpoint")
    variant = "L" if tensors[_INITIAL].shape[-1:] == (256,) else "B"
    if has("backbone.memory3."):
        variant += "3-fuse" if has("backbone.memory3.write_image.") else "3"
    else:
        variant += "1"
    spec = published_spec("dsec" if has("seg_head.") else "gen1", variant)
    return replace(spec, trained_on=f"unknown data, in the format of {spec.trained_on.split()[0]}")


def load_published(
    tensors: dict[str, Tensor],
    path: Path,
    spec: ModelSpec | None,
    sensor: tuple[int, int] | None = None,
) -> HMNet:
    """Load the tensors of a file strictly. Without a spec, the keys decide."""
    spec = spec or _spec_from_keys(tensors, path)
    arch, initial = spec.architecture, tensors.get(_INITIAL, torch.empty(0))
    if sensor and initial.shape[1:2] == (prod(arch.grid(*sensor)),) != (prod(arch.initial_grid),):
        spec = replace(
            spec, sensor=sensor, architecture=replace(arch, initial_grid=arch.grid(*sensor))
        )
    return load_strict(HMNet(spec), translate(tensors, spec), path)
