"""Measures a live stream over its last second, for ``~/stats`` and the diagnostics."""

from __future__ import annotations

import time
from collections import deque
from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np

from hmnet_ros.common.system import peak_memory_bytes
from hmnet_ros.inference.live.stream import LiveStream
from hmnet_ros.msg import Stats

PERIOD_S = 0.1
_SIGNS_OF_WORK = ("messages", "frames", "bad_messages", "steps")


class _Sample(NamedTuple):
    time_s: float
    busy_s: float
    counts: dict[str, int]


class StatsCollector:
    def __init__(self, live: LiveStream) -> None:
        self._live = live
        self._samples: deque[_Sample] = deque(maxlen=round(1 / PERIOD_S) + 1)
        self.stalled_s = 0.0
        """For how long messages have waited while the worker got nothing done."""
        self._samples.append(self._read())

    def sample(self) -> None:
        """Call it every ``PERIOD_S``."""
        before, now = self._samples[-1], self._read()
        self._samples.append(now)
        still = all(now.counts[name] == before.counts[name] for name in _SIGNS_OF_WORK)
        stalled = still and self._live.backlog_s
        self.stalled_s = self.stalled_s + now.time_s - before.time_s if stalled else 0.0

    def rise(self, counter: str) -> int:
        return self._samples[-1].counts[counter] - self._samples[0].counts[counter]

    def latencies_ms(self) -> list[float]:
        """The median, the 99th percentile and the worst."""
        ordered = np.sort(list(self._live.latencies_s.copy()) or [0.0]) * 1000
        return [float(ordered[round(share * (len(ordered) - 1))]) for share in (0.5, 0.99, 1)]

    def stats(self, model: str, header: Any) -> Any:
        live, first, last = self._live, self._samples[0], self._samples[-1]
        seconds = last.time_s - first.time_s
        median, p99, slowest = self.latencies_ms()
        return Stats(
            header=header,
            model=model,
            warming_up=live.engine.warming_up,
            event_rate=self.rise("events") / seconds,
            output_rate=(self.rise("outputs") - self.rise("withheld_outputs")) / seconds,
            load=(last.busy_s - first.busy_s) / seconds,
            latency_median_ms=median,
            latency_p99_ms=p99,
            latency_max_ms=slowest,
            backlog_ms=live.backlog_s * 1000,
            clock_offset_ns=live.camera.clock.offset_ns,
            peak_memory_bytes=peak_memory_bytes(),
            **last.counts,
        )

    def _read(self) -> _Sample:
        return _Sample(time.monotonic(), self._live.busy_s, asdict(self._live.counters))
