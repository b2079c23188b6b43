"""Reports how a node is doing: ``~/stats``, ``/diagnostics`` and the log."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable
from dataclasses import asdict
from typing import NamedTuple

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.node import Node
from std_msgs.msg import Header

from hmnet_ros.events import SECOND, STEP_NS
from hmnet_ros.inference.benchmark import peak_memory_bytes
from hmnet_ros.inference.live import LiveStream
from hmnet_ros.msg import Stats
from hmnet_ros.nodes.inputs import Input
from hmnet_ros.tasks import TASKS

STATS_PERIOD_S = 0.1
_SILENCE_S = 3.0
_LOG_REPEAT_S = 10.0
_OVERLOAD = "the model cannot keep up: lower publish_rate, or use a faster model or device"
_WARNINGS = {
    "dropped_messages": "the queue is full: raise max_queue_mb, or play more slowly",
    "dropped_events": _OVERLOAD,
    "widened_windows": _OVERLOAD,
    "skipped_outputs": _OVERLOAD,
    "non_finite_outputs": "the model gave non-finite values, and its memories were reset",
    "bad_messages": "messages cannot be decoded: the log names them",
    "lost_packets": "packets are lost on the way here: check the publisher's DDS profile",
    "unclocked_frames": "frame stamps fit no clock, so frames are fused in order of arrival",
}
"""Counters that warn while they rise, gravest first."""


class _Sample(NamedTuple):
    time_s: float
    busy_s: float
    counts: dict[str, int]


class Health:
    def __init__(
        self,
        node: Node,
        live: LiveStream,
        model: str,
        trouble: Callable[[], tuple[str, str] | None],
    ) -> None:
        self._node, self._live, self._model, self._trouble = node, live, model, trouble
        self._stats = node.create_publisher(Stats, "~/stats", 10)
        self._diagnostics = node.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self._last_second = deque([self._sample()], maxlen=round(1 / STATS_PERIOD_S) + 1)
        self._started_s = time.monotonic()
        self._logged: dict[str, float] = {}

    def close(self) -> None:
        self._node.destroy_publisher(self._stats)
        self._node.destroy_publisher(self._diagnostics)

    def about_model(self) -> dict[str, str]:
        engine = self._live.engine
        return {
            "model": self._model,
            "trained on": engine.spec.trained_on,
            "uses frames": "yes" if engine.spec.uses_frames else "no",
            "device": str(engine.device),
        }

    def publish_stats(self) -> None:
        self._last_second.append(self._sample())
        if not self._stats.get_subscription_count():
            return
        live, first, last = self._live, self._last_second[0], self._last_second[-1]
        seconds = last.time_s - first.time_s
        median, p99, slowest = self._latencies_ms()
        stats = Stats(
            header=self._header(),
            model=self._model,
            warming_up=live.engine.warming_up,
            event_rate=self._rise("events") / seconds,
            output_rate=(self._rise("outputs") - self._rise("withheld_outputs")) / seconds,
            load=(last.busy_s - first.busy_s) / seconds,
            latency_median_ms=median,
            latency_p99_ms=p99,
            latency_max_ms=slowest,
            backlog_ms=live.backlog_s * 1000,
            clock_offset_ns=live.camera.clock.offset_ns,
            peak_memory_bytes=peak_memory_bytes(),
            **last.counts,
        )
        self._stats.publish(stats)

    def publish_diagnostics(self, events: Input) -> None:
        level, summary, remedy = self._judge(events)
        text = f"{summary}: {remedy}" if remedy else summary
        now_s = time.monotonic()
        if (
            level != DiagnosticStatus.OK
            and now_s - self._logged.get(summary, -np.inf) > _LOG_REPEAT_S
        ):
            self._logged[summary] = now_s
            if level == DiagnosticStatus.ERROR:
                self._node.get_logger().error(text)
            else:
                self._node.get_logger().warning(text)
        values = self.about_model() | {"median latency (ms)": f"{self._latencies_ms()[0]:.1f}"}
        values |= {name: str(count) for name, count in self._live.counters.faults().items()}
        status = DiagnosticStatus(
            level=level,
            name=f"{self._node.get_fully_qualified_name()[1:]}: stream",
            message=text,
            hardware_id=self._live.camera.frame_id,
            values=[KeyValue(key=key, value=value) for key, value in values.items()],
        )
        self._diagnostics.publish(DiagnosticArray(header=self._header(), status=[status]))

    def _judge(self, events: Input) -> tuple[bytes, str, str]:
        live = self._live
        if time.monotonic() - (events.last_arrival_s or self._started_s) > _SILENCE_S:
            return DiagnosticStatus.WARN, "waiting for events", events.why_silent()
        if not live.trustworthy:
            rate = 0.8 * STEP_NS / SECOND / max(live.step_cost_s, STEP_NS / SECOND)
            faster = TASKS[live.engine.spec.task].bundled_model
            remedy = f"play at a rate of {rate:.2g}, or use a GPU or the model {faster}"
            return (
                DiagnosticStatus.ERROR,
                "results withheld",
                f"{live.drop_share:.0%} of the events are dropped; {remedy}",
            )
        for name, remedy in _WARNINGS.items():
            if self._rise(name):
                return DiagnosticStatus.WARN, name.replace("_", " "), remedy
        if events.last_arrival_s is None:
            return DiagnosticStatus.OK, "waiting for events", ""
        if self._rise("messages") and not self._rise("events"):
            return (
                DiagnosticStatus.WARN,
                "waiting for events",
                "the messages hold none that lie on the sensor",
            )
        if trouble := self._trouble():
            return DiagnosticStatus.WARN, *trouble
        return DiagnosticStatus.OK, "warming up" if live.engine.warming_up else "running", ""

    def _sample(self) -> _Sample:
        return _Sample(time.monotonic(), self._live.busy_s, asdict(self._live.counters))

    def _rise(self, counter: str) -> int:
        return self._last_second[-1].counts[counter] - self._last_second[0].counts[counter]

    def _latencies_ms(self) -> list[float]:
        ordered = np.sort(list(self._live.latencies_s.copy()) or [0.0]) * 1000
        return [float(ordered[round(share * (len(ordered) - 1))]) for share in (0.5, 0.99, 1)]

    def _header(self) -> Header:
        return Header(
            stamp=self._node.get_clock().now().to_msg(), frame_id=self._live.camera.frame_id
        )
