"""Judges a running node's stream and its clocks."""

from __future__ import annotations

import time

from rclpy.node import Node

from hmnet_ros.common.tasks import TASKS
from hmnet_ros.events import SECOND, STEP_NS
from hmnet_ros.inference.live.stream import LiveStream
from hmnet_ros.nodes.core.diagnostics import ERROR, OK, WARN, Status
from hmnet_ros.nodes.core.inputs import Input
from hmnet_ros.nodes.core.statistics import StatsCollector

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
    "dropped_messages": "they wait too long, or fill max_queue_mb: send less, or more slowly",
    "dropped_events": _OVERLOAD,
    "widened_windows": _OVERLOAD,
    "skipped_outputs": _OVERLOAD,
    "bad_messages": "messages cannot be decoded: the log names them",
    "lost_packets": f"packets are lost on the way here: {_TRANSPORT}",
    "lost_frames": f"frames are lost on the way here: {_TRANSPORT}",
    "repeated_packets": "packets come twice: check for a second publisher or a relay",
    "outside_events": "events lie off the sensor: check the size that the driver declares",
    "resets": "the model started afresh: unless a bag looped or you asked, check the driver",
    "stray_events": "event times are out of order: check the camera's cable and its driver",
}
"""Counters that warn while they rise, gravest first."""
_CLOCK_WARNINGS = {
    "clock_jumps": "the driver's host stepped its clock: have it slew instead",
    "delayed_packets": "the driver stalls and then catches up: check its host's load and the cable",
}


class Health:
    """No verdict is kept, so each ends with its cause."""

    def __init__(
        self,
        node: Node,
        live: LiveStream,
        meter: StatsCollector,
        model: str,
        events: Input,
        images: Input | None = None,
    ) -> None:
        self._node, self._live, self._statistics = node, live, meter
        self._model, self._events, self._images = model, events, images
        self._started_s = time.monotonic()
        self._was_skewed = False

    def statuses(self) -> dict[str, Status]:
        fine = Status(OK, "warming up" if self._live.engine.warming_up else "running")
        stream = self._failure() or self._silence() or self._rising(_WARNINGS) or self._gaps()
        clock = self._clocks()
        if clock.level == OK:
            clock = self._rising(_CLOCK_WARNINGS) or clock
        return {"stream": stream or fine, "clock": clock}

    def _failure(self) -> Status | None:
        live, meter = self._live, self._statistics
        if meter.stalled_s > _STALLED_S:
            cause = (
                f"no progress for {meter.stalled_s:.0f} s: check the device, or restart the node"
            )
            return Status(ERROR, "inference stalled", cause)
        if meter.rise("non_finite_outputs"):
            remedy = "nothing of it is published: if it goes on, try tuned:=false or other weights"
            return Status(ERROR, "non-finite model output", remedy)
        if not live.trustworthy and (meter.rise("messages") or meter.rise("dropped_messages")):
            cause = f"{live.losses.missing_share:.0%} of the events are missing"
            return Status(ERROR, "results withheld", f"{cause}; {self._remedy_for_losses()}")
        return None

    def _remedy_for_losses(self) -> str:
        live, meter = self._live, self._statistics
        gravest = max(("dropped_messages", "lost_packets", "bad_messages"), key=meter.rise)
        if gravest != "dropped_messages" and 2 * meter.rise(gravest) > meter.rise("messages"):
            return _WARNINGS[gravest]
        if not meter.rise("steps") and live.overload.step_cost_s < _SLOW_STEP_S:
            return "even decoding falls behind: make the camera less sensitive"
        rate = 0.8 * STEP_NS / SECOND / max(live.overload.step_cost_s, 1e-4)
        faster = TASKS[live.engine.spec.task].bundled_model
        other = "make the camera less sensitive" if self._model == faster else f"use {faster}"
        return f"play at a rate of {rate:.2g}, use a GPU, or {other}"

    def _silence(self) -> Status | None:
        silent_s = self._events.silent_s
        if silent_s is None and time.monotonic() - self._started_s > _FIRST_EVENTS_S:
            return Status(WARN, "waiting for events", self._events.why_silent())
        if silent_s is not None and silent_s > _STALE_EVENTS_S:
            cause = f"the last came {silent_s:.0f} s ago; {self._events.why_silent()}"
            return Status(WARN, "waiting for events", cause)
        return None

    def _rising(self, warnings: dict[str, str]) -> Status | None:
        rising = filter(self._statistics.rise, warnings)
        return next((Status(WARN, n.replace("_", " "), warnings[n]) for n in rising), None)

    def _gaps(self) -> Status | None:
        if self._events.silent_s is None:
            return Status(OK, "waiting for events")
        if self._statistics.rise("messages") and not self._statistics.rise("events"):
            return Status(WARN, "waiting for events", "the packets are empty: check the driver")
        windowed = self._live.engine.spec.task != "tracking"
        if (
            windowed
            and self._statistics.rise("messages") > 20
            and not self._statistics.rise("steps")
        ):
            return Status(WARN, "event time stands still", "no window closes: check the driver")
        return self._missing_frames()

    def _missing_frames(self) -> Status | None:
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
        return None

    def _clocks(self) -> Status:
        if self._statistics.rise("unclocked_frames"):
            cause = "their stamps fit no clock, so they are fused in order of arrival"
            remedy = "synchronise the cameras, or update libcaer_driver past 1.5.3"
            return Status(WARN, "unclocked frames", f"{cause}: {remedy}")
        camera, now_ns = self._live.camera, self._node.get_clock().now().nanoseconds
        if camera.newest_ns is None or not self._statistics.rise("events"):
            return Status(OK, "no stamps to judge")
        if not now_ns:
            return Status(WARN, "no ROS time", "publish /clock, or turn use_sim_time off")
        skew_s = (now_ns - camera.newest_ns - camera.clock.offset_ns) / SECOND
        skewed = abs(skew_s) > _MAX_SKEW_S + self._live.backlog_s + (self._events.silent_s or 0)
        lasting, self._was_skewed = skewed and self._was_skewed, skewed  # a jump passes at once
        if not lasting:
            return Status(OK, "in step")
        if self._events.is_replayed() and not self._node.get_parameter("use_sim_time").value:
            return Status(OK, "a recording plays, with its own stamps")
        cause = f"stamps are {abs(skew_s):.1f} s {'behind' if skew_s > 0 else 'ahead of'} ROS time"
        remedy = "synchronise the driver's host, or set use_sim_time alike everywhere"
        return Status(WARN, "clocks disagree", f"{cause}: {remedy}")
