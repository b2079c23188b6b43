"""Times a model on random events: each step, from events in to results out, and its stages."""

from __future__ import annotations

import time
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hmnet_ros.common.system import peak_memory_bytes
from hmnet_ros.events import MS, SECOND, STEP_NS, Events, Frame
from hmnet_ros.inference import AnyEngine, Follower, Perceiver, Result
from hmnet_ros.models.hmnet import WARM_UP_STEPS

FRAME_NS = 40 * MS
_STAGES = {
    "event_write": "event write",
    **{f"memories.{level}": f"z{level + 1}" for level in range(3)},
    "encoder": "image encoder",
    "image_write": "image write",
    "details": "frame detail",
    "heads": "neck and head",
    "search": "network",
}
"""By how the names of their operators start."""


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
    spent_ns = engine.spent_ns
    times_ms, first_result_s = [], np.inf
    for step in range(warm_up + steps):
        start_ns = step * step_ns
        events = Events.random(rng, count, (start_ns, start_ns + step_ns), engine.sensor)
        if step == warm_up:
            spent_ns.clear()
        results: list[Result] = []
        started_ns = time.perf_counter_ns()
        if start_ns % FRAME_NS == 0:
            results += engine.feed(Frame(start_ns, pixels))
        results += engine.feed(events)
        times_ms.append((time.perf_counter_ns() - started_ns) / MS)
        if results:
            first_result_s = min(first_result_s, time.time())
    steps_ms = np.array(times_ms[warm_up:])
    by_stage = {
        stage: sum(ns for operator, ns in spent_ns.items() if operator.startswith(start))
        for start, stage in _STAGES.items()
    }
    stages_ms = {stage: ns / MS / steps for stage, ns in by_stage.items() if ns}
    stages_ms["all else"] = steps_ms.mean() - sum(stages_ms.values())
    return Timing(steps_ms, stages_ms, first_result_s, peak_memory_bytes())
