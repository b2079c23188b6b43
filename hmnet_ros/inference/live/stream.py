"""Keeps a model current on a stream that does not wait for it."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable
from typing import Protocol

from hmnet_ros.errors import MessageError
from hmnet_ros.events import Events, Frame
from hmnet_ros.events.camera import CameraStream, warm_up_decoders
from hmnet_ros.events.counters import Counters
from hmnet_ros.events.messages import IMAGE_TYPES, Message
from hmnet_ros.inference import AnyEngine, Result
from hmnet_ros.inference.live.losses import TRUSTED_MISSING_SHARE, LossMeter, Totals
from hmnet_ros.inference.live.message_queue import Arrival, MessageQueue
from hmnet_ros.inference.live.overload import OverloadController, Policy


class Sink(Protocol):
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
    """

    def __init__(
        self,
        make_engine: Callable[[int, int, Counters], AnyEngine],
        sensor: tuple[int, int],
        sink: Sink,
        policy: Policy,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        warm_up_decoders()
        self.counters = Counters()
        self.camera = CameraStream(self.counters)
        self.engine = make_engine(*sensor, self.counters)
        self.latencies_s: deque[float] = deque(maxlen=2000)
        """From a message's arrival to the last result that it closed."""
        self.busy_s = 0.0
        self.overload = OverloadController(policy, self.engine.settings.output_rate)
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
        self.overload.adopt(policy, self.engine.settings.output_rate)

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
        if (phase_ns := self.overload.policy.phase_ns) is not None:
            self.engine.configure(output_phase_ns=phase_ns - self.camera.clock.offset_ns)
        for item in items:
            self.engine.submit(item)
            self._sink.on_item(item)
        self._measure_losses(arrival_s)

        answered_s, steps = None, self.engine.steps()
        while self.overload.keep_up(self.engine, self._waited_s()):
            started_s = self._clock()
            try:
                results = next(steps)
            except StopIteration:
                break
            self.overload.note_step(self._clock() - started_s, self.counters.steps)
            if not results:
                slowed = self.overload.slows(self.engine)
                self.counters.skipped_outputs += slowed and not self.engine.warming_up
            elif self.trustworthy:
                for result in results:
                    self._sink.on_result(result)
                answered_s = self._clock()
            else:
                self.counters.withheld_outputs += 1
        if answered_s is not None:
            self.latencies_s.append(answered_s - arrival_s)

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
