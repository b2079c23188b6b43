"""The tuned CPU path: faster operators, swapped in under the one model definition."""

from __future__ import annotations

from torch import nn

from hmnet_ros.inference.onnx_operator import OnnxOperator
from hmnet_ros.inference.sparse_attention import CompiledAttention
from hmnet_ros.models.hmnet import HMNet


def compile_attention(model: HMNet) -> None:
    """Swap in the compiled event attention. The model still trains, under the same keys."""
    write = model.backbone.event_write
    write.add_module("attention", CompiledAttention(write.attention.gate))


def dense_operators(model: HMNet) -> list[tuple[nn.Module, str]]:
    """Owner and name of each operation that maps tensors of fixed shape to one tensor."""
    backbone = model.backbone
    found: list[tuple[nn.Module, str]] = [
        (backbone.event_write, "query"),
        (backbone.event_write, "merge"),
    ]
    found += [(memory, name) for memory in backbone.levels for name, _ in memory.named_children()]
    if backbone.image_write is not None:
        found.append((backbone, "image_write"))
    return [*found, (model, "head")]


def tune_for_cpu(model: HMNet, threads: int) -> None:
    """Swap in every tuned operator. The model then serves one sensor size, and no longer trains."""
    compile_attention(model)
    for owner, name in dense_operators(model):
        owner.add_module(name, OnnxOperator(owner.get_submodule(name), threads))
