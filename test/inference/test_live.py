"""Overload, on a simulated clock."""

import numpy as np
import pytest
from bench import Bench, driver
from support import EPOCH, random_events

from hmnet_ros.events import MS, SECOND
from hmnet_ros.events.messages import EVENT_PACKET, Message
from hmnet_ros.inference.live.overload import Policy


def test_a_fast_model_answers_every_window():
    bench = Bench(step_ms=2, result_ms=1)
    assert bench.play(0, 500).faults() == {}
    assert len(bench.results) == 99 - 21
    assert max(bench.live.tallies["detection"].latencies_s) < 0.0091


def test_a_burst_at_the_start_of_a_stream_costs_no_result():
    """``ros2 bag play`` sends its first 110 ms at once."""
    bench, packets = Bench(step_ms=2.4), driver(random_events(0, 500, 2), 0)
    burst = (packet._replace(arrival_ns=max(packet.arrival_ns, 110 * MS)) for packet in packets)
    assert bench.deliver(burst).faults() == {}
    assert len(bench.results) == 99 - 21


def test_a_model_with_headroom_works_off_a_hold_up_in_mid_stream():
    bench = Bench(step_ms=2)
    bench.play(0, 200)
    bench.idle_s += 0.07  # another process has the core
    assert bench.deliver(driver(random_events(200, 500, 2), 0, first_seq=20)).faults() == {}
    assert len(bench.results) == 99 - 21


def test_overload_slows_only_the_heads_that_run_faster_than_the_floor():
    bench = Bench(3, 5, tasks=["detection", "segmentation"])
    bench.live.adjust(Policy(), lambda e: e.configure(task="segmentation", output_rate=20))
    assert list(bench.play(0, 600).faults()) == ["skipped_outputs"]
    boxes, labels = bench.live.tallies.values()
    assert (labels.outputs, labels.skipped_outputs) == (10, 0)
    assert boxes.outputs + boxes.skipped_outputs == 119 - 21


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
    assert len(bench.results) >= 1.7 * 20
    assert max(bench.ages_s) < 0.1 + 2 * (step_ms + result_ms) / 1000


def test_hopeless_overload_withholds_results_never_resets_and_recovers():
    bench = Bench(step_ms=60)
    counters = bench.play(0, 4000)
    assert (bench.results, bench.live.trustworthy, counters.resets) == ([], False, 0)
    assert counters.withheld_outputs > 0
    assert bench.live.overload.step_cost_s == pytest.approx(0.06)
    bench.idle_s, bench.costs_s = bench.clock(), (0.0, 0.0)
    bench.play(4000, 5000)
    assert len(bench.results) > 50


def test_messages_that_waited_far_too_long_are_dropped_unread_without_a_reset():
    bench = Bench()
    bench.play(0, 200)
    bench.idle_s = 3.0
    counters = bench.deliver(driver(random_events(200, 3500, 2), 0, first_seq=20))
    assert counters.dropped_messages == pytest.approx(240, abs=2)
    assert (counters.resets, counters.lost_packets) == (0, 0)
    assert [r for r in bench.results if 200 * MS < r.t_ns < 3000 * MS] == []
    assert bench.results[-1].t_ns == 3495 * MS


def test_queueing_keeps_everything_up_to_its_cap():
    assert Bench(step_ms=60, drops=False).play(0, 500).faults() == {}
    assert Bench(step_ms=60, drops=False, cap_bytes=4000).play(0, 500).dropped_messages > 0


def test_a_bad_message_is_reported_and_a_new_size_restarts_the_model():
    bench = Bench()
    bench.play(0, 200)
    bench.live.receive(Message(EVENT_PACKET, b"junk"))
    counters = bench.play(200, 400, size=(96, 64))
    assert (len(bench.errors), bench.live.engine.sensor) == (2, (96, 64))
    assert "96x64 pixels from 'camera' follows those of 64x48" in str(bench.errors[1])
    assert counters.faults() == {"resets": 1, "bad_messages": 2}
    assert len(bench.results) == 2 * (39 - 21) - 2  # the first packet only announces the size


@pytest.mark.parametrize("size", [(64, 48), (96, 64)])
def test_no_id_comes_again_after_a_reset_or_a_new_size(size):
    bench = Bench()
    bench.play(0, 200)
    before, bench.results = {i for r in bench.results for i in r.track_ids}, []
    if size == (64, 48):
        bench.live.soon(bench.live.reset)
    assert bench.play(200, 400, size).resets == 1
    assert min(i for result in bench.results for i in result.track_ids) > max(before)


@pytest.mark.parametrize(("rate", "phase_ms"), [(10, 0), (10, 37), (30, -12)])
def test_a_phase_puts_stamps_on_a_grid_of_host_time(rate, phase_ms):
    bench = Bench()
    policy = Policy(phase_ns=phase_ms * MS)
    bench.live.adjust(policy, lambda engine: engine.configure(output_rate=rate))
    bench.deliver(driver(random_events(5003, 5803, 2), EPOCH + 1_234_567))
    beats = (np.array(bench.stamps_ns) - EPOCH - phase_ms * MS) * rate / SECOND
    assert np.abs(beats - beats.round()).max() / rate <= 0.0025
    assert set(np.diff(beats.round())) == {1}
    assert len(beats) >= 0.6 * rate


@pytest.mark.parametrize("how", ["lost", "damaged"])
@pytest.mark.parametrize("whole_ms", [0, 500])
def test_results_are_withheld_whoever_lost_the_events_and_resume(how, whole_ms):
    bench, deliveries = Bench(), []
    for i, delivery in enumerate(driver(random_events(0, whole_ms + 1500, 2), EPOCH)):
        if i % 10 == 0 or not 0 <= 10 * i - whole_ms < 1000:
            deliveries.append(delivery)
        elif how == "damaged":
            deliveries.append(delivery._replace(message=Message(EVENT_PACKET, b"junk")))
    counters = bench.deliver(deliveries)
    times_ms = [result.t_ns // MS - whole_ms for result in bench.results]
    assert [ms for ms in times_ms if (700 if whole_ms else 0) < ms < 1200] == []
    assert times_ms[-1] == 1495
    assert (counters.lost_packets, counters.bad_messages) == ((90, 0) if how == "lost" else (0, 90))


def test_evicted_packets_count_towards_withholding_and_not_as_lost():
    bench = Bench(step_ms=60, drops=False, cap_bytes=4000)
    counters = bench.play(0, 3000)
    assert (counters.lost_packets, bench.results) == (0, [])
    assert counters.withheld_outputs > 0
