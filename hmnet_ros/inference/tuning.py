"""The tuned CPU path: faster operators, swapped in under the one model definition."""

from __future__ import annotations

from concurrent.futures import Executor, ThreadPoolExecutor

from torch import nn

from hmnet_ros.inference.onnx_operator import OnnxOperator
from hmnet_ros.inference.sparse_attention import CompiledAttention
from hmnet_ros.models.hmnet import HMNet

_WIDE_CHANNELS = 64


def compile_attention(model: HMNet) -> None:
    """Swap in the compiled event attention. The model still trains, under the same keys."""
    write = model.backbone.event_write
    write.add_module("attention", CompiledAttention(write.attention.gate))


def tune_for_cpu(model: HMNet, threads: int) -> None:
    """Swap in every tuned operator. The model then serves one sensor size, and no longer trains.

    A wide model spreads each operator over all ``threads``. A narrow one's operators end before a
    second thread could wake, so it has that thread run z2 and z3 beside z1 instead.
    """
    compile_attention(model)
    backbone, narrow = model.backbone, model.spec.architecture.channels[0] < _WIDE_CHANNELS
    background = ThreadPoolExecutor(1, "memories") if narrow and threads > 1 else None

    def swap(owner: nn.Module, names: list[str], where: Executor | None) -> None:
        for name in names:
            operator = OnnxOperator(owner.get_submodule(name), 1 if narrow else threads, where)
            owner.add_module(name, operator)

    swap(backbone.event_write, ["query", "merge"], None)
    for level, memory in enumerate(backbone.levels):
        swap(memory, [name for name, _ in memory.named_children()], background if level else None)
    swap(backbone, ["image_write"] if model.spec.uses_frames else [], background)
    swap(model, ["head"], None)
