"""Keeps a model current on a stream that does not wait for it."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from hmnet_ros.errors import MessageError
from hmnet_ros.events import SECOND, STEP_NS, Events, Frame
from hmnet_ros.events.camera import CameraStream, rehearse_decoding
from hmnet_ros.events.counters import Counters
from hmnet_ros.events.messages import IMAGE_TYPES, Message
from hmnet_ros.inference import Engine, Result
from hmnet_ros.inference.inbox import Arrival, Inbox
from hmnet_ros.inference.losses import TRUSTED_MISSING_SHARE, LossMeter, Totals

# How long the next message may have waited before each remedy sets in. The first two stay on
# until no message waits, or the backlog would settle at their threshold.
_SKIP_OUTPUTS_S = 0.04
_WIDEN_WINDOWS_S = 0.06
_DROP_EVENTS_S = 0.09
_STOP_DROPPING_S = 0.05
_SKIP_DECODING_S = 0.4
"""Of the message itself. In a flood, even decoding takes longer than the events last."""


class Sink(Protocol):
    def on_item(self, item: Events | Frame) -> None: ...
    def on_result(self, result: Result) -> None: ...
    def on_bad_message(self, error: MessageError) -> None: ...


@dataclass(frozen=True)
class Policy:
    drops: bool = True
    """False keeps every message, up to ``cap_bytes``."""
    cap_bytes: int = 512 << 20
    floor_rate: float = 20.0
    """The fewest results a second under overload."""
    phase_ns: int | None = None
    """If set, results are stamped near this host time plus whole periods of their rate."""


class LiveStream:
    """One thread calls :meth:`receive` and :meth:`soon`. All else is for the one that works.

    Args:
        make_engine: Given a sensor's width and height and the counters. Called anew whenever the
            stream's sensor is not the one that is prepared.
        sensor: The size to prepare for.
        sink: Called on the working thread.
        policy: What to do under overload.
        clock: A steady clock, in seconds.
    """

    def __init__(
        self,
        make_engine: Callable[[int, int, Counters], Engine],
        sensor: tuple[int, int],
        sink: Sink,
        policy: Policy,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        rehearse_decoding()
        self.counters = Counters()
        self.camera = CameraStream(self.counters)
        self.engine = make_engine(*sensor, self.counters)
        self.latencies_s: deque[float] = deque(maxlen=2000)
        """From a message's arrival to the last result that it closed."""
        self.busy_s = 0.0
        self.step_cost_s = 0.0
        """A running mean."""
        self.losses = LossMeter()
        self._make_engine, self._sink = make_engine, sink
        self._policy, self._clock = policy, clock
        self._inbox = Inbox(policy.cap_bytes, self.counters)
        self._wanted_rate = self.engine.output_rate
        self._current: Arrival | None = None
        self._jobs: deque[Callable[[], object]] = deque()
        self._worst_s, self._catching_up = 0.0, False
        self._prepared_s = clock()

    @property
    def trustworthy(self) -> bool:
        return self.losses.missing_share <= TRUSTED_MISSING_SHARE

    @property
    def backlog_s(self) -> float:
        current = self._current
        oldest_s = current.time_s if current else self._inbox.oldest_time_s()
        return 0.0 if oldest_s is None else self._clock() - oldest_s

    def receive(self, message: Message, lost_before: int = 0) -> None:
        """``lost_before`` is as for :meth:`CameraStream.read`."""
        self._inbox.put(Arrival(self._clock(), message, lost_before))

    def soon(self, job: Callable[[], object]) -> None:
        """Have the working thread do this before its next message."""
        self._jobs.append(job)

    def adjust(self, policy: Policy, adjust_engine: Callable[[Engine], None]) -> None:
        adjust_engine(self.engine)
        self._policy, self._wanted_rate = policy, self.engine.output_rate

    def reset(self) -> None:
        """Forget the stream so far. Its ids are not used again."""
        self.camera, last_id = CameraStream(self.counters), self.engine.last_id
        self.losses = LossMeter()
        self.engine.reset()
        self._follow_on(last_id)

    def clear(self) -> None:
        """Drop the messages that wait."""
        while self._inbox.get(0):
            pass

    def work(self, timeout_s: float) -> bool:
        """Deal with the next message. False if none came in time."""
        self._current = arrival = self._inbox.get(timeout_s)
        while self._jobs:
            self._jobs.popleft()()
        if arrival is None:
            return False
        started_s = self._clock()
        if arrival.evicted_before:
            self.camera.note_unread(arrival.evicted_before)
        stale = self._policy.drops and started_s - arrival.time_s > _SKIP_DECODING_S
        if stale and arrival.message.type not in IMAGE_TYPES:
            self.counters.dropped_messages += 1
            self.camera.note_unread(1)
            self.engine.discard()
            self._measure_losses(arrival.time_s)
        else:
            self._read(arrival)
        self.busy_s += self._clock() - started_s
        self._current = None
        return True

    def _follow_on(self, last_id: int) -> None:
        self.engine.last_id = last_id
        self.counters.resets += self.counters.steps > 0

    def _read(self, arrival: Arrival) -> None:
        try:
            items = self.camera.read(arrival.message, arrival.lost_before)
        except MessageError as error:
            self._sink.on_bad_message(error)
        else:
            self._process(items, arrival.time_s)

    def _process(self, items: list[Events | Frame], arrival_s: float) -> None:
        if self.camera.sensor and self.camera.sensor != self.engine.sensor:
            last_id = self.engine.last_id
            self.engine = self._make_engine(*self.camera.sensor, self.counters)
            self._follow_on(last_id)
            self._prepared_s = self._clock()
        if self._policy.phase_ns is not None:
            self.engine.output_phase_ns = self._policy.phase_ns - self.camera.clock.offset_ns
        for item in items:
            self.engine.submit(item)
            self._sink.on_item(item)
        self._measure_losses(arrival_s)

        answered_s, steps = None, self.engine.steps()
        while self._keep_up():
            started_s = self._clock()
            try:
                result = next(steps)
            except StopIteration:
                break
            cost_s = self._clock() - started_s
            self.step_cost_s += (cost_s - self.step_cost_s) / min(self.counters.steps, 20)
            if result is None:
                slowed = self.engine.output_rate != self._wanted_rate
                self.counters.skipped_outputs += slowed and not self.engine.warming_up
            elif self.trustworthy:
                self._sink.on_result(result)
                answered_s = self._clock()
            else:
                self.counters.withheld_outputs += 1
        if answered_s is not None:
            self.latencies_s.append(answered_s - arrival_s)

    def _keep_up(self) -> bool:
        """Apply the remedies that the backlog calls for. False if that dropped the events."""
        if not self._policy.drops:
            return True
        now_s, next_s = self._clock(), self._inbox.oldest_time_s()
        behind_s = 0.0 if next_s is None else now_s - next_s
        floor = min(self._policy.floor_rate, self._wanted_rate or SECOND / STEP_NS)
        self._worst_s = max(self._worst_s, behind_s) if behind_s else 0.0
        self.engine.output_rate = floor if self._worst_s > _SKIP_OUTPUTS_S else self._wanted_rate
        self.engine.widen_windows(self._worst_s > _WIDEN_WINDOWS_S)
        too_late_s = max(_DROP_EVENTS_S - self.step_cost_s, _WIDEN_WINDOWS_S)
        self._catching_up = behind_s > (_STOP_DROPPING_S if self._catching_up else too_late_s)
        if self._catching_up:
            self.engine.discard()
        return not self._catching_up

    def _measure_losses(self, arrival_s: float) -> None:
        if arrival_s < self._prepared_s:
            self.losses.forget()  # what piled up behind a new model says nothing of the load
        camera, counters = self.camera, self.counters
        packets = camera.read_packets, camera.missed_packets
        self.losses.add(Totals(arrival_s, *packets, counters.events, counters.dropped_events))
