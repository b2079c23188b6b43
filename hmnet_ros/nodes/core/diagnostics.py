"""Says how a node is doing, on ``/diagnostics``, in the log and in a summary."""

from __future__ import annotations

import math
import time
from collections.abc import Mapping
from dataclasses import fields
from typing import Any, NamedTuple

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.node import Node
from std_msgs.msg import Header

from hmnet_ros.events.counters import Counters
from hmnet_ros.nodes.core.declare import advertise
from hmnet_ros.nodes.core.interfaces import DIAGNOSTICS

OK, WARN, ERROR = DiagnosticStatus.OK, DiagnosticStatus.WARN, DiagnosticStatus.ERROR
PERIOD_S = 1.0
_LOG_REPEAT_S = 10.0


class Status(NamedTuple):
    """How one part of a node is doing. ``level`` is ``OK``, ``WARN`` or ``ERROR``."""

    level: bytes
    summary: str
    detail: str = ""
    """The cause and the remedy."""

    @property
    def text(self) -> str:
        return f"{self.summary}: {self.detail}" if self.detail else self.summary


class Diagnostics:
    """Publishes statuses, and logs those that are not OK, each at most once in ten seconds."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._publisher = advertise(node, DIAGNOSTICS)
        self._logged_s: dict[str, float] = {}

    def publish(
        self, statuses: Mapping[str, Status], frame_id: str, values: Mapping[str, object]
    ) -> None:
        """Publish one status for each part of the node. ``values`` go with the first."""
        name = self._node.get_fully_qualified_name()[1:]
        entries = [
            DiagnosticStatus(
                level=status.level,
                name=f"{name}: {part}",
                message=status.text,
                hardware_id=frame_id,
            )
            for part, status in statuses.items()
        ]
        entries[0].values = [KeyValue(key=key, value=str(value)) for key, value in values.items()]
        header = Header(stamp=self._node.get_clock().now().to_msg(), frame_id=frame_id)
        self._publisher.publish(DiagnosticArray(header=header, status=entries))
        for status in statuses.values():
            self._log(status)

    def _log(self, status: Status) -> None:
        now_s, last_s = time.monotonic(), self._logged_s.get(status.summary, -math.inf)
        if status.level == OK or now_s - last_s < _LOG_REPEAT_S:
            return
        self._logged_s[status.summary] = now_s
        if status.level == ERROR:  # rclpy allows one severity for each calling line
            self._node.get_logger().error(status.text)
        else:
            self._node.get_logger().warning(status.text)


def counters_of(stats: Any) -> Counters:
    return Counters(**{field.name: getattr(stats, field.name) for field in fields(Counters)})


def summary(stats: Any, warm_up_steps: int = 0) -> str:
    """A node's ``Stats`` in a few lines for the terminal."""
    counts = counters_of(stats).faults().items()
    faults = ", ".join(f"{count} {name.replace('_', ' ')}" for name, count in counts)
    warm_up = f", of which {warm_up_steps} warm up" if warm_up_steps else ""
    published = stats.outputs - stats.withheld_outputs
    return (
        f"model      {stats.model}\n"
        f"input      {stats.events} events in {stats.messages} packets, {stats.frames} frames\n"
        f"output     {published} results from {stats.steps} steps{warm_up}\n"
        f"latency    median {stats.latency_median_ms:.1f} ms, "
        f"p99 {stats.latency_p99_ms:.1f} ms, "
        f"worst {stats.latency_max_ms:.1f} ms, "
        "from a packet's arrival to its last result\n"
        f"memory     {stats.peak_memory_bytes / 1e6:.0f} MB at the peak\n"
        f"faults     {faults or 'none'}"
    )
