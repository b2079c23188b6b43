"""Keeps a model current on a stream that does not wait for it."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

from hmnet_ros.errors import MessageError
from hmnet_ros.events import MS, Events, Frame
from hmnet_ros.events.camera import CameraStream, warm_up_decoders
from hmnet_ros.events.counters import Counters
from hmnet_ros.events.messages import IMAGE_TYPES, Message
from hmnet_ros.geometry.registration import FrameRegistration
from hmnet_ros.inference import AnyEngine, Result
from hmnet_ros.inference.live.losses import TRUSTED_MISSING_SHARE, LossMeter, Totals
from hmnet_ros.inference.live.message_queue import Arrival, MessageQueue
from hmnet_ros.inference.live.overload import OverloadController, Policy

_PHASE_TOLERANCE_NS = MS // 10
"""The clocks' offset slews with every packet. The results' phase follows it in steps this large."""


@dataclass
class Tally:
    """One head's share of the counters of the same names, and its latencies."""

    outputs: int = 0
    skipped_outputs: int = 0
    withheld_outputs: int = 0
    latencies_s: deque[float] = field(default_factory=lambda: deque(maxlen=2000))
    """From a message's arrival to the head's last result that it closed."""


class Sink(Protocol):
    def before_items(self) -> None: ...
    def on_item(self, item: Events | Frame) -> None: ...
    def on_result(self, result: Result) -> None: ...
    def on_bad_message(self, error: MessageError) -> None: ...


class LiveStream:
    """One thread calls :meth:`receive` and :meth:`soon`. All else is for the one that works.

    Args:
        make_engine: Given a sensor's width and height and the counters. Called anew whenever the
            stream's sensor is not the one that is prepared.
        sensor: The size to prepare for.
        sink: Called on the working thread.
        policy: What to do under overload.
        clock: A steady clock, in seconds.
        registration: Aligns the frames with the events. By default, they are only checked.
    """

    def __init__(
        self,
        make_engine: Callable[[int, int, Counters], AnyEngine],
        sensor: tuple[int, int],
        sink: Sink,
        policy: Policy,
        clock: Callable[[], float] = time.monotonic,
        registration: FrameRegistration | None = None,
    ) -> None:
        self.counters = Counters()
        self.camera = CameraStream(self.counters)
        self.engine = make_engine(*sensor, self.counters)
        warm_up_decoders()  # only now, so that they reuse the memory that loading has freed
        self.tallies = {task: Tally() for task in self.engine.specs}
        self.busy_s = 0.0
        self.overload = OverloadController(policy, self.engine)
        self.registration = registration or FrameRegistration()
        self.losses = LossMeter()
        self._make_engine, self._sink = make_engine, sink
        self._clock = clock
        self._queue = MessageQueue(policy.cap_bytes, self.counters)
        self._current: Arrival | None = None
        self._jobs: deque[Callable[[], object]] = deque()
        self._prepared_s = clock()

    @property
    def trustworthy(self) -> bool:
        return self.losses.missing_share <= TRUSTED_MISSING_SHARE

    @property
    def backlog_s(self) -> float:
        current = self._current
        oldest_s = current.time_s if current else self._queue.oldest_time_s()
        return 0.0 if oldest_s is None else self._clock() - oldest_s

    def receive(self, message: Message, lost_before: int = 0) -> None:
        """``lost_before`` is as for :meth:`CameraStream.read`."""
        self._queue.put(Arrival(self._clock(), message, lost_before))

    def soon(self, job: Callable[[], object]) -> None:
        """Have the working thread do this before its next message."""
        self._jobs.append(job)

    def adjust(self, policy: Policy, adjust_engine: Callable[[AnyEngine], None]) -> None:
        adjust_engine(self.engine)
        self.overload.adopt(policy, self.engine)

    def reset(self) -> None:
        """Forget the stream so far. Its ids are not used again."""
        self.camera, last_id = CameraStream(self.counters), self.engine.last_id
        self.losses = LossMeter()
        self._follow_on(last_id)

    def clear(self) -> None:
        """Drop the messages that wait."""
        while self._queue.get(0):
            pass

    def work(self, timeout_s: float) -> bool:
        """Deal with the next message. False if none came in time."""
        self._current = arrival = self._queue.get(timeout_s)
        while self._jobs:
            self._jobs.popleft()()
        if arrival is None:
            return False
        started_s = self._clock()
        if arrival.evicted_before:
            self.camera.note_unread(arrival.evicted_before)
        stale = self.overload.is_stale(started_s - arrival.time_s)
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
        self.engine.reset(last_id=last_id)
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
        self._follow_phase()
        self._sink.before_items()
        for item in items:
            ready = self.registration(item, self.engine.sensor) if isinstance(item, Frame) else item
            if ready is not None:
                self.engine.submit(ready)
                self._sink.on_item(ready)
        self._measure_losses(arrival_s)

        answered_s: dict[str, float] = {}

        def deliver(result: Result) -> None:
            if self._pass_on(result):
                answered_s[result.task] = self._clock()

        steps = self.engine.steps(deliver)
        while self.overload.keep_up(self.engine, self._waited_s()):
            started_s = self._clock()
            if (results := next(steps, None)) is None:
                break
            self.overload.note_step(self._clock() - started_s, self.counters.steps)
            self._count_skipped(results)
        for task, time_s in answered_s.items():
            self.tallies[task].latencies_s.append(time_s - arrival_s)

    def _follow_phase(self) -> None:
        if (host_phase_ns := self.overload.policy.phase_ns) is not None:
            wanted_ns = host_phase_ns - self.camera.clock.offset_ns
            phase_ns = self.engine.settings.output_phase_ns
            if phase_ns is None or abs(wanted_ns - phase_ns) > _PHASE_TOLERANCE_NS:
                self.engine.configure(output_phase_ns=wanted_ns)

    def _pass_on(self, result: Result) -> bool:
        """Give a result to the sink. False if it is withheld instead."""
        tally = self.tallies[result.task]
        tally.outputs += 1
        if self.trustworthy:
            self._sink.on_result(result)
        else:
            tally.withheld_outputs += 1
            self.counters.withheld_outputs += 1
        return self.trustworthy

    def _count_skipped(self, results: list[Result]) -> None:
        for task in filter(self.overload.slows, self.engine.active_tasks):
            if not self.engine.warming_up and all(result.task != task for result in results):
                self.tallies[task].skipped_outputs += 1
                self.counters.skipped_outputs += 1

    def _waited_s(self) -> float:
        """How long the next message has waited."""
        now_s, next_s = self._clock(), self._queue.oldest_time_s()
        return 0.0 if next_s is None else now_s - next_s

    def _measure_losses(self, arrival_s: float) -> None:
        if arrival_s < self._prepared_s:
            self.losses.forget()  # what piled up behind a new model says nothing of the load
        camera, counters = self.camera, self.counters
        packets = camera.read_packets, camera.missed_packets
        self.losses.add(Totals(arrival_s, *packets, counters.events, counters.dropped_events))
