"""Pairs each depth map and its calibration with the detections of the nearest instant."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from typing import Any

from message_filters import ApproximateTimeSynchronizer, SimpleFilter
from rclpy.time import Time

from hmnet_ros.events import MS

_DETECTIONS, _DEPTH = 0, 1
"""Inlets. The third takes the calibration."""
_QUEUE = 100
_MAX_HELD = 10
_JUMP_NS = 100 * MS


class Synchronizer:
    """message_filters' synchroniser, with two of its habits mended.

    It takes the first match within its slop, so a map is held until the detections have reached
    its time. It evicts the earliest stamps, and would starve after a bag's loop, so it is rebuilt.
    """

    def __init__(self, slop_s: float, on_match: Callable[[Any, Any, Any], None]) -> None:
        self._slop_s, self._on_match = slop_s, on_match
        self._restart()

    def add(self, inlet: int, message: Any) -> None:
        stamp_ns = Time.from_msg(message.header.stamp).nanoseconds
        if stamp_ns < self._latest_ns[inlet] - _JUMP_NS:
            self._restart()
        self._latest_ns[inlet] = stamp_ns
        if inlet == _DEPTH:
            self._held.append((stamp_ns, message))
        else:
            self._inlets[inlet].signalMessage(message)
        while self._held and self._held[0][0] <= self._latest_ns[_DETECTIONS]:
            self._inlets[_DEPTH].signalMessage(self._held.popleft()[1])

    def _restart(self) -> None:
        self._inlets, self._latest_ns = [SimpleFilter() for _ in range(3)], [0, 0, 0]
        self._held: deque[tuple[int, Any]] = deque(maxlen=_MAX_HELD)
        synchroniser = ApproximateTimeSynchronizer(self._inlets, _QUEUE, self._slop_s)
        synchroniser.registerCallback(self._on_match)
