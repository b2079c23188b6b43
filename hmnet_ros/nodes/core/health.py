"""Measures a running node's stream for ``~/stats``, and diagnoses it for ``/diagnostics``."""

from __future__ import annotations

import time
from collections import deque
from typing import Any, NamedTuple

import numpy as np
from rclpy.node import Node

from hmnet_ros.common.system import peak_memory_bytes
from hmnet_ros.common.tasks import SHARED_MODEL, TASKS
from hmnet_ros.events import SECOND, STEP_NS
from hmnet_ros.inference.live.stream import LiveStream
from hmnet_ros.msg import Stats
from hmnet_ros.nodes.core.diagnostics import ERROR, OK, WARN, Status
from hmnet_ros.nodes.core.inputs import Input

SAMPLE_PERIOD_S = 0.1
_PROGRESS_COUNTERS = ("messages", "frames", "bad_messages", "steps")
_FIRST_EVENTS_S = 3.0
_STALE_EVENTS_S = 1.0
_STALE_FRAMES_S = 2.0
_FIRST_FRAME_STEPS = SECOND // STEP_NS
_STALLED_S = 5.0
_SLOW_STEP_S = 0.5
_MAX_SKEW_S = 0.5
_OVERLOAD = "the model cannot keep up: lower publish_rate, or use a faster model or device"
_TRANSPORT = "start the driver or the player with the DDS profile config/large_messages.xml"
_WARNINGS = {
    "dropped_messages": "messages wait too long, or fill max_queue_mb: send fewer, or more slowly",
    "dropped_events": _OVERLOAD,
    "widened_windows": _OVERLOAD,
    "skipped_outputs": _OVERLOAD,
    "bad_messages": "messages cannot be decoded: the log names them",
    "lost_packets": f"packets are lost on the way here: {_TRANSPORT}",
    "lost_frames": f"frames are lost on the way here: {_TRANSPORT}",
    "repeated_packets": "packets come twice: check for a second publisher or a relay",
    "outside_events": "events lie off the sensor: check the size that the driver declares",
    "resets": "the model was reset: unless a bag looped or you called ~/reset, check the driver",
    "stray_events": "event times are out of order: check the camera's cable and its driver",
}
"""The counters that cause a warning while they rise, the most serious first."""
_CLOCK_WARNINGS = {
    "clock_jumps": "the clock of the driver's host jumped: set its time service to slew instead",
    "delayed_packets": "the driver stalls and then catches up: check its host's load and the cable",
}


class _Sample(NamedTuple):
    time_s: float
    busy_s: float
    counts: dict[str, int]


class StatsCollector:
    """Keeps samples of a live stream's counters over the last second, as one head sees them."""

    def __init__(self, live: LiveStream, task: str) -> None:
        self.task, self._live, self._tally = task, live, live.tallies[task]
        self._samples: deque[_Sample] = deque(maxlen=round(1 / SAMPLE_PERIOD_S) + 1)
        self.stalled_s = 0.0
        """For how long messages have waited while the worker got nothing done."""
        self._samples.append(self._read())

    def sample(self) -> None:
        """Take a sample. Call this every ``SAMPLE_PERIOD_S``."""
        before, now = self._samples[-1], self._read()
        self._samples.append(now)
        still = all(now.counts[name] == before.counts[name] for name in _PROGRESS_COUNTERS)
        stalled = still and self._live.backlog_s
        self.stalled_s = self.stalled_s + now.time_s - before.time_s if stalled else 0.0

    def rise(self, counter: str) -> int:
        """How much a counter has grown in the last second."""
        return self._samples[-1].counts[counter] - self._samples[0].counts[counter]

    def latencies_ms(self) -> list[float]:
        """The median, the 99th percentile and the worst."""
        ordered = np.sort(list(self._tally.latencies_s.copy()) or [0.0]) * 1000
        return [float(ordered[round(share * (len(ordered) - 1))]) for share in (0.5, 0.99, 1)]

    def message(self, model: str, header: Any) -> Any:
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
        own = vars(self._tally)
        counts = {name: own.get(name, count) for name, count in vars(self._live.counters).items()}
        return _Sample(time.monotonic(), self._live.busy_s, counts)


class HealthMonitor:
    """Works out the statuses afresh at each call, so that a warning ends when its cause does.

    Args:
        node: The node, for its clock and parameters.
        live: Its stream.
        stats: The recent counters of that stream.
        model: The model's name.
        steps_on_frames: Whether the model steps once a frame, and not once a window of events.
        events: The subscription to the events.
        images: The subscription to the frames, if there is one.
    """

    def __init__(
        self,
        node: Node,
        live: LiveStream,
        stats: StatsCollector,
        model: str,
        steps_on_frames: bool,
        events: Input,
        images: Input | None = None,
    ) -> None:
        self._node, self._live, self._stats = node, live, stats
        self._model, self._events, self._images = model, events, images
        self._steps_on_frames = steps_on_frames
        self._started_s = time.monotonic()
        self._was_skewed = False

    def statuses(self) -> dict[str, Status]:
        ok = Status(OK, "warming up" if self._live.engine.warming_up else "running")
        stream = (
            self._error_status()
            or self._silence_status()
            or self._counter_status(_WARNINGS)
            or self._input_status()
        )
        clock = self._clock_status()
        if clock.level == OK:
            clock = self._counter_status(_CLOCK_WARNINGS) or clock
        return {"stream": stream or ok, "clock": clock}

    def _error_status(self) -> Status | None:
        live, stats = self._live, self._stats
        if stats.stalled_s > _STALLED_S:
            cause = (
                f"no progress for {stats.stalled_s:.0f} s: check the device, or restart the node"
            )
            return Status(ERROR, "inference stalled", cause)
        if stats.rise("non_finite_outputs"):
            remedy = "it is not published: if this goes on, try tuned:=false or other weights"
            return Status(ERROR, "non-finite model output", remedy)
        if not live.trustworthy and (stats.rise("messages") or stats.rise("dropped_messages")):
            cause = f"{live.losses.missing_share:.0%} of the events are missing"
            return Status(ERROR, "results withheld", f"{cause}; {self._remedy_for_losses()}")
        return None

    def _remedy_for_losses(self) -> str:
        live, stats = self._live, self._stats
        worst = max(("dropped_messages", "lost_packets", "bad_messages"), key=stats.rise)
        if worst != "dropped_messages" and 2 * stats.rise(worst) > stats.rise("messages"):
            return _WARNINGS[worst]
        if not stats.rise("steps") and live.overload.step_cost_s < _SLOW_STEP_S:
            return "even decoding falls behind: make the camera less sensitive"
        rate = 0.8 * STEP_NS / SECOND / max(live.overload.step_cost_s, 1e-4)
        faster = TASKS[stats.task].bundled_model
        is_bundled = self._model in (faster, SHARED_MODEL)
        other = "make the camera less sensitive" if is_bundled else f"use {faster}"
        return f"play at a rate of {rate:.2g}, use a GPU, or {other}"

    def _silence_status(self) -> Status | None:
        silent_s = self._events.silent_s
        if silent_s is None and time.monotonic() - self._started_s > _FIRST_EVENTS_S:
            return Status(WARN, "waiting for events", self._events.why_silent())
        if silent_s is not None and silent_s > _STALE_EVENTS_S:
            if self._events.was_replayed:
                return Status(OK, "the recording has paused or ended")
            cause = f"the last came {silent_s:.0f} s ago; {self._events.why_silent()}"
            return Status(WARN, "waiting for events", cause)
        return None

    def _counter_status(self, warnings: dict[str, str]) -> Status | None:
        rising = filter(self._stats.rise, warnings)
        return next((Status(WARN, n.replace("_", " "), warnings[n]) for n in rising), None)

    def _input_status(self) -> Status | None:
        if self._events.silent_s is None:
            return Status(OK, "waiting for events")
        if self._stats.rise("messages") and not self._stats.rise("events"):
            return Status(WARN, "waiting for events", "the packets are empty: check the driver")
        stuck = self._stats.rise("messages") > 20 and not self._stats.rise("steps")
        if stuck and not self._steps_on_frames:
            return Status(WARN, "event time stands still", "no window closes: check the driver")
        return self._frames_status()

    def _frames_status(self) -> Status | None:
        if self._images is None or not self._live.engine.spec.uses_frames:
            return None
        silent_s = self._images.silent_s
        if silent_s is None and self._live.counters.steps > _FIRST_FRAME_STEPS:
            cause = f"the model has had only events; {self._images.why_silent()}"
            remedy = "set the driver's aps_enabled for a DAVIS, or use_frames:=false to go without"
            return Status(WARN, "waiting for frames", f"{cause}; {remedy}")
        if silent_s is not None and silent_s > _STALE_FRAMES_S:
            cause = f"the last came {silent_s:.0f} s ago: check {self._images.topic}"
            return Status(WARN, "waiting for frames", cause)
        if problem := self._live.registration.problem:
            return Status(WARN, "frames not aligned", problem)
        return None

    def _clock_status(self) -> Status:
        if self._stats.rise("unclocked_frames"):
            cause = "the frames' stamps fit no clock, so they are fused in order of arrival"
            remedy = "synchronise the cameras, or update libcaer_driver past 1.5.3"
            return Status(WARN, "unclocked frames", f"{cause}: {remedy}")
        camera, now_ns = self._live.camera, self._node.get_clock().now().nanoseconds
        if camera.newest_ns is None or not self._stats.rise("events"):
            return Status(OK, "no stamps to judge")
        if not now_ns:
            return Status(WARN, "no ROS time", "publish /clock, or turn use_sim_time off")
        skew_s = (now_ns - camera.newest_ns - camera.clock.offset_ns) / SECOND
        skewed = abs(skew_s) > _MAX_SKEW_S + self._live.backlog_s + (self._events.silent_s or 0)
        lasting, self._was_skewed = skewed and self._was_skewed, skewed  # a jump shows only once
        if not lasting:
            return Status(OK, "in step")
        if self._events.is_replayed() and not self._node.get_parameter("use_sim_time").value:
            return Status(OK, "a recording plays, with its own stamps")
        cause = f"stamps are {abs(skew_s):.1f} s {'behind' if skew_s > 0 else 'ahead of'} ROS time"
        remedy = "synchronise the driver's host, or set use_sim_time alike everywhere"
        return Status(WARN, "clocks disagree", f"{cause}: {remedy}")
