"""Overload, on a simulated clock: each step and each result costs a set time."""

from collections import deque

import pytest
from support import random_events

from hmnet_ros.events import SECOND
from hmnet_ros.events.messages import EVENT_PACKET, Message
from hmnet_ros.inference import Perceiver
from hmnet_ros.inference.live import LiveStream, Policy
from hmnet_ros.recordings.recording import as_deliveries


class Bench:
    def __init__(self, step_ms=0.0, result_ms=0.0, **policy):
        self.costs_s, self.idle_s = (step_ms / 1000, result_ms / 1000), 0.0
        self.results, self.ages_s, self.errors, self.coming = [], [], [], deque()
        self.live = self.arriving_s = None
        self.live = LiveStream(self.perceiver, (64, 48), self, Policy(**policy), self.clock)

    def perceiver(self, width, height, counters):
        return Perceiver("det-nano", width, height, tuned=False, counters=counters)

    def clock(self):
        """Also hands over whatever has arrived by now, as the executor's thread would."""
        if self.live is None or self.arriving_s is not None:
            return self.arriving_s or 0.0
        counters = self.live.counters
        now_s = self.idle_s + counters.steps * self.costs_s[0] + counters.outputs * self.costs_s[1]
        while self.coming and self.coming[0].arrival_ns / SECOND <= now_s + 1e-9:
            self.arriving_s = self.coming[0].arrival_ns / SECOND
            self.live.receive(self.coming.popleft().message)
        self.arriving_s = None
        return now_s

    def play(self, start_ms, end_ms, size=(64, 48)):
        self.coming += as_deliveries([random_events(start_ms, end_ms, 2, size)], *size)
        while self.coming:
            self.idle_s += max(0.0, self.coming[0].arrival_ns / SECOND - self.clock())
            self.clock()
            while self.live.work(0):
                self.clock()
        return self.live.counters

    def on_item(self, item):
        pass

    def on_result(self, result):
        self.results.append(result)
        self.ages_s.append(self.clock() - result.t_ns / SECOND)

    def on_bad_message(self, error):
        self.errors.append(error)


def test_a_fast_model_answers_every_window():
    bench = Bench(step_ms=2, result_ms=1)
    assert bench.play(0, 500).faults() == {}
    assert len(bench.results) == 99 - 21
    assert max(bench.live.latencies_s) < 0.0091


@pytest.mark.parametrize(
    ("step_ms", "result_ms", "remedies"),
    [
        (3, 5, ["skipped_outputs"]),
        (8, 2, ["skipped_outputs", "widened_windows"]),
        (12, 2, ["skipped_outputs", "widened_windows", "dropped_events"]),
    ],
)
def test_remedies_set_in_one_by_one_and_results_stay_fresh(step_ms, result_ms, remedies):
    bench = Bench(step_ms, result_ms)
    assert list(bench.play(0, 2000).faults()) == remedies
    assert len(bench.results) > 1.6 * 18
    assert max(bench.ages_s) < 0.1 + 2 * (step_ms + result_ms) / 1000


def test_hopeless_overload_withholds_results_never_resets_and_recovers():
    bench = Bench(step_ms=60)
    counters = bench.play(0, 4000)
    assert (bench.results, bench.live.trustworthy, counters.resets) == ([], False, 0)
    assert counters.withheld_outputs > 0
    assert bench.live.step_cost_s == pytest.approx(0.06)
    bench.idle_s, bench.costs_s = bench.clock(), (0.0, 0.0)
    bench.play(4000, 5000)
    assert len(bench.results) > 50


def test_queueing_keeps_everything_up_to_its_cap():
    assert Bench(step_ms=60, drops=False).play(0, 500).faults() == {}
    assert Bench(step_ms=60, drops=False, cap_bytes=4000).play(0, 500).dropped_messages > 0


def test_a_bad_message_is_reported_and_a_new_size_restarts_the_model():
    bench = Bench()
    bench.play(0, 200)
    bench.live.receive(Message(EVENT_PACKET, b"junk"))
    counters = bench.play(200, 400, size=(96, 64))
    assert (len(bench.errors), bench.live.engine.sensor) == (1, (96, 64))
    assert counters.faults() == {"resets": 1, "bad_messages": 1}
    assert len(bench.results) == 2 * (39 - 21)
