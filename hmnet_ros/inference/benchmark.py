"""Times a model on random events: each step, from events in to results out, and its stages."""

from __future__ import annotations

import time
from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from torch import nn

from hmnet_ros.common.system import peak_memory_bytes
from hmnet_ros.events import MS, SECOND, STEP_NS, Events, Frame
from hmnet_ros.inference import AnyEngine, Follower, Perceiver, Result
from hmnet_ros.models.hmnet import WARM_UP_STEPS, HMNet

FRAME_NS = 40 * MS


@dataclass(frozen=True)
class Timing:
    steps_ms: NDArray[np.float64]
    """After the warm-up. A tracker's step is a frame."""
    stages_ms: dict[str, float]
    """The mean time a step that the calling thread spent in each, waits included."""
    first_result_s: float
    """On ``time.time()``'s clock."""
    peak_memory_bytes: int


def central_box(width: int, height: int) -> str:
    return ",".join(str(side * share) for share in (0.4, 0.6) for side in (width, height))


def time_engine(engine: AnyEngine, events_per_s: float, steps: int) -> Timing:
    """Feed it as fast as it goes, with frames at 25 Hz."""
    rng, (width, height) = np.random.default_rng(0), engine.sensor
    if isinstance(engine, Follower):
        engine.aim(central_box(width, height))
        step_ns, warm_up = FRAME_NS, 3
    else:
        assert isinstance(engine, Perceiver)
        engine.reset(start_ns=0)
        step_ns, warm_up = STEP_NS, WARM_UP_STEPS + 1
    count = round(events_per_s * step_ns / SECOND)
    pixels = rng.integers(256, size=(height, width), dtype=np.uint8)
    stages = _stages(engine.network)
    spent_ms = _watch(stages)
    times_ms, first_result_s = [], np.inf
    for step in range(warm_up + steps):
        start_ns = step * step_ns
        events = Events.random(rng, count, (start_ns, start_ns + step_ns), engine.sensor)
        if step == warm_up:
            spent_ms.clear()
        results: list[Result] = []
        started_ns = time.perf_counter_ns()
        if start_ns % FRAME_NS == 0:
            results += engine.feed(Frame(start_ns, pixels))
        results += engine.feed(events)
        times_ms.append((time.perf_counter_ns() - started_ns) / MS)
        if results:
            first_result_s = min(first_result_s, time.time())
    steps_ms = np.array(times_ms[warm_up:])
    stages_ms = {name: spent_ms[name] / steps for name in stages}
    stages_ms["all else"] = steps_ms.mean() - sum(stages_ms.values())
    return Timing(steps_ms, stages_ms, first_result_s, peak_memory_bytes())


def _stages(network: nn.Module) -> dict[str, list[nn.Module]]:
    """The modules that do each part of a step."""
    if not isinstance(network, HMNet):
        return {"network": [network]}
    backbone = network.backbone
    levels = {f"z{i}": list(level.children()) for i, level in enumerate(backbone.levels, 1)}
    of_frames = {
        "image encoder": backbone.encoder,
        "image write": backbone.image_write,
        "frame detail": next(iter(backbone.details.values()), None),
    }
    images = {name: [module] for name, module in of_frames.items() if module is not None}
    head = {"neck and head": [network.head]}
    return {"event write": [backbone.event_write], **levels, **images, **head}


def _watch(stages: dict[str, list[nn.Module]]) -> dict[str, float]:
    spent_ms: dict[str, float] = defaultdict(float)

    def stamp(name: str, sign: int) -> None:
        spent_ms[name] += sign * time.perf_counter_ns() / MS

    for name, modules in stages.items():
        for module in modules:
            module.register_forward_pre_hook(lambda *_, name=name: stamp(name, -1))
            module.register_forward_hook(lambda *_, name=name: stamp(name, 1))
    return spent_ms
