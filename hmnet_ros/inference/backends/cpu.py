"""Which operators a model gets on a CPU."""

from __future__ import annotations

import ctypes
import platform
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from torch import nn

from hmnet_ros.common.jit import share_threads
from hmnet_ros.inference.backends.gated_towers import GatedTowers
from hmnet_ros.inference.backends.onnx_operator import OnnxOperator
from hmnet_ros.inference.backends.packed import pack
from hmnet_ros.inference.backends.sparse_attention import CompiledAttention
from hmnet_ros.inference.backends.stages import ENCODER, stages
from hmnet_ros.models.ceutrack import CEUTrack
from hmnet_ros.models.hmnet import HMNet
from hmnet_ros.models.hmnet.detection import DetectionHead

_WIDE_CHANNELS = 64
_WIDE_TOKENS = 256
_CAN_PACK = (platform.system(), platform.machine()) == ("Linux", "x86_64")
_M_TOP_PAD, _M_MMAP_THRESHOLD = -2, -3


def compile_attention(model: HMNet) -> None:
    """Swap in the compiled event attention. The model still trains, under the same keys."""
    write = model.backbone.event_write
    write.add_module("attention", CompiledAttention(write.attention.gate))


def _prepare_for_packed_layers(threads: int) -> None:
    share_threads(threads)
    keep_freed_memory()


def keep_freed_memory() -> None:
    """For the whole process. glibc would return each step's maps, and fault them in again."""
    if platform.system() == "Linux":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_TOP_PAD, 256 << 20)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)


def tune_for_cpu(model: HMNet, threads: int, score_threshold: Callable[[], float]) -> None:
    """Swap in every tuned operator. The model then serves one sensor size, and no longer trains.

    A wide model is bound by arithmetic: it gets less of that, spread over all ``threads``. A narrow
    one is bound by calls, which end before a second thread could wake. So each of its stages
    becomes one native call, and a second core runs z2 and z3 beside z1.
    """
    compile_attention(model)
    wide = model.spec.architecture.channels[0] >= _WIDE_CHANNELS
    if wide and _CAN_PACK:
        _prepare_for_packed_layers(threads)
        for stage in stages(model):
            pack(stage.module)
        if isinstance(model.head, DetectionHead) and model.spec.architecture.class_tower:
            for level, towers in enumerate(model.head.levels):
                model.head.levels[level] = GatedTowers(towers, score_threshold)
        return
    beside = {}
    if threads > 1 and not wide:  # z2 must not queue behind the encoder, as z1 soon needs it
        memories = ThreadPoolExecutor(1, "memories")
        beside = {1: memories, 2: memories, ENCODER: ThreadPoolExecutor(1, "encoder")}
    for stage in stages(model):
        stage.replace(OnnxOperator(stage.module, threads if wide else 1, beside.get(stage.level)))


def tracker_for_cpu(model: CEUTrack, threads: int) -> nn.Module:
    """What to call instead of a tracker's network, by the rule of :func:`tune_for_cpu`."""
    wide = model.spec.architecture.width >= _WIDE_TOKENS
    if wide and _CAN_PACK:
        _prepare_for_packed_layers(threads)
        pack(model)
        return model
    return OnnxOperator(model, threads if wide else 1)
