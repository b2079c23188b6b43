"""Which torch operators a wide model gets on a CPU. It does less arithmetic, on all threads."""

from __future__ import annotations

import ctypes
import platform
from collections.abc import Callable

from hmnet_ros.common.jit import share_threads
from hmnet_ros.inference.backends.compiled_attention import CompiledAttention
from hmnet_ros.inference.backends.gated_towers import GatedTowers
from hmnet_ros.inference.backends.packed import pack
from hmnet_ros.inference.backends.stages import stages
from hmnet_ros.models.ceutrack import CEUTrack
from hmnet_ros.models.hmnet import HMNet
from hmnet_ros.models.hmnet.detection import DetectionHead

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


def pack_hmnet(model: HMNet, threads: int, score_threshold: Callable[[], float]) -> None:
    """Swap in every tuned operator. The model then serves one sensor size, and no longer trains."""
    compile_attention(model)
    _prepare_for_packed_layers(threads)
    for stage in stages(model):
        pack(stage.module)
    for head in model.heads.values():
        if isinstance(head, DetectionHead) and model.spec.architecture.class_tower:
            for level, towers in enumerate(head.levels):
                head.levels[level] = GatedTowers(towers, score_threshold)


def pack_tracker(model: CEUTrack, threads: int) -> None:
    _prepare_for_packed_layers(threads)
    pack(model)
