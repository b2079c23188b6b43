"""Pairs each depth image and its calibration with the detections nearest to it in time."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

from hmnet_ros.events import MS, SECOND

DETECTIONS_INPUT, DEPTH_INPUT, CAMERA_INFO_INPUT = _INPUTS = range(3)
_MAX_HELD = 10
_JUMP_NS = 100 * MS
_SILENCE_S = 2.0
_STARTUP_S = 5.0
"""How long the nodes that feed this one may take to load their models."""

OnMatch = Callable[[Any, Any, Any], None]
"""Takes detections, a depth image and a ``CameraInfo`` that belong together."""
FilterInputs = Sequence[Callable[[Any], None]]
"""For each input, the function that gives a message to an approximate-time filter."""


class Synchronizer:
    """Feeds an approximate-time filter of ``message_filters``, and avoids two of its weaknesses.

    The filter takes the first match within its slop, not the best. So a depth image is held back
    until the detections have reached its stamp. The filter also evicts the earliest stamps from a
    full queue, and would match nothing after a bag has looped. So it is rebuilt when time goes
    back.

    Args:
        create_filter: Builds a filter that reports its matches to the given function.
        on_match: Called with each match.
        clock: A steady clock, in seconds.
    """

    def __init__(
        self,
        create_filter: Callable[[OnMatch], FilterInputs],
        on_match: OnMatch,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._create_filter, self._on_match, self._clock = create_filter, on_match, clock
        self._matched_s = clock() + _STARTUP_S
        self._received_s = [self._matched_s] * len(_INPUTS)
        self._restart()

    def add(self, index: int, message: Any) -> None:
        """Take a message from the input with this index."""
        self._received_s[index] = self._clock()
        stamp_ns = message.header.stamp.sec * SECOND + message.header.stamp.nanosec
        if stamp_ns < self._latest_ns[index] - _JUMP_NS:
            self._restart()
        self._latest_ns[index] = stamp_ns
        if index == DEPTH_INPUT:
            self._held.append((stamp_ns, message))
        else:
            self._filter[index](message)
        while self._held and self._held[0][0] <= self._latest_ns[DETECTIONS_INPUT]:
            self._filter[DEPTH_INPUT](self._held.popleft()[1])

    def silent_inputs(self) -> list[int]:
        """The indices of the inputs on which nothing has arrived lately."""
        since_s = self._clock() - _SILENCE_S
        return [index for index in _INPUTS if self._received_s[index] < since_s]

    def fails_to_match(self) -> bool:
        """Whether there has been no match lately, although every input went on sending."""
        since_s = min(self._clock() - _SILENCE_S, min(self._received_s) - _SILENCE_S / 2)
        return self._matched_s < since_s

    def _restart(self) -> None:
        self._filter = self._create_filter(self._report_match)
        self._latest_ns = [0] * len(_INPUTS)
        self._held: deque[tuple[int, Any]] = deque(maxlen=_MAX_HELD)

    def _report_match(self, detections: Any, depth: Any, info: Any) -> None:
        self._matched_s = self._clock()
        self._on_match(detections, depth, info)
