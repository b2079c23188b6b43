from dataclasses import replace

import numpy as np
import pytest
from support import events_of, frames_of, random_events, run_all, same_results, split

from hmnet_ros.errors import SettingError
from hmnet_ros.events import MS, SECOND, Events, Frame
from hmnet_ros.inference import Perceiver
from hmnet_ros.recordings import open_recording


@pytest.fixture(scope="module")
def items(drive):
    return list(open_recording(drive))


@pytest.fixture(scope="module")
def prepared():
    return Perceiver("det-nano", 346, 260, device="cpu", threads=2)


@pytest.fixture
def perceiver(prepared):
    prepared.reset()
    prepared.configure(output_rate=None)
    return prepared


@pytest.fixture(scope="module")
def expected(prepared, items):
    prepared.reset()
    return run_all(prepared, items)


def arriving(items, delay_ms):
    """Each frame comes this long after the events of its time."""
    events, start = events_of(items), 0
    for frame in frames_of(items):
        stop = np.searchsorted(events.t_ns, frame.t_ns + delay_ms * MS)
        yield from (events[start:stop], frame)
        start = stop
    yield events[start:]


def test_results_begin_with_step_21_and_come_every_5_ms(expected, items):
    first_ns = events_of(items).t_ns[0]
    assert [result.t_ns - first_ns for result in expected] == list(
        range(110 * MS, 805 * MS, 5 * MS)
    )
    assert sum(len(result.boxes) for result in expected) > len(expected)


def test_the_tuned_path_equals_the_plain_one(expected, items):
    assert same_results(
        run_all(Perceiver("det-nano", 346, 260, device="cpu", tuned=False), items), expected, 0.01
    )


@pytest.mark.parametrize("pieces", [1, 3000])
def test_results_do_not_depend_on_packet_boundaries(expected, perceiver, items, pieces):
    assert same_results(
        run_all(perceiver, frames_of(items) + split(events_of(items), pieces)), expected
    )


def test_frames_up_to_20_ms_behind_change_nothing_and_later_ones_are_counted(
    expected, perceiver, items
):
    before = perceiver.counters.late_frames
    assert same_results(run_all(perceiver, arriving(items, 19.9)), expected)
    assert perceiver.counters.late_frames == before
    perceiver.reset()
    assert not same_results(run_all(perceiver, arriving(items, 45)), expected)
    assert perceiver.counters.late_frames > before


def test_removing_frames_changes_the_output(expected, perceiver, items):
    without = run_all(perceiver, [events_of(items)])
    assert len(without) == len(expected)
    assert not same_results(without, expected, 0.1)


def test_a_frame_is_written_once_and_the_model_runs_on(expected, perceiver, items):
    before = perceiver.counters.frames_used
    assert len(run_all(perceiver, [frames_of(items)[3], events_of(items)])) == len(expected)
    assert perceiver.counters.frames_used == before + 1


def test_colour_frames_of_another_size_serve_as_well(expected, perceiver, items):
    def enlarged(frame):
        return Frame(frame.t_ns, np.dstack([frame.pixels.repeat(2, 0).repeat(2, 1)] * 3))

    assert same_results(
        run_all(perceiver, [i if isinstance(i, Events) else enlarged(i) for i in items]), expected
    )


def test_a_jump_starts_afresh(expected, perceiver, items):
    later = [replace(item, t_ns=item.t_ns + 9 * SECOND) for item in items]
    assert same_results(run_all(perceiver, items + later), expected[:-1] + expected)


def test_a_lower_rate_gives_some_of_the_same_results(expected, perceiver, items):
    perceiver.configure(output_rate=30)
    results = run_all(perceiver, items)
    times = {result.t_ns for result in results}
    assert len(results) == 21
    assert same_results(results, [result for result in expected if result.t_ns in times])


def test_a_large_sensor_is_scaled_down_and_answered_in_its_own_pixels(expected, items):
    def enlarged(events):
        four, corner = events[np.arange(len(events)).repeat(4)], np.arange(4 * len(events))
        return replace(four, x=four.x * 2 + corner % 2, y=four.y * 2 + corner // 2 % 2)

    doubled = [enlarged(i) if isinstance(i, Events) else i for i in items[: len(items) // 2]]
    results = run_all(Perceiver("det-nano", 692, 520, device="cpu", score_threshold=0.1), doubled)
    errors = [
        np.abs(result.boxes / 2 - box).max(1).min()
        for result, theirs in zip(results, expected, strict=False)
        for box in theirs.boxes
    ]
    assert len(errors) > 20
    assert np.median(errors) < 1.5


@pytest.mark.parametrize("size", [(1, 1), (78, 42)])
def test_a_tiny_sensor_runs_and_drops_what_lies_outside(size):
    perceiver = Perceiver("det-nano", *size)
    assert run_all(perceiver, [random_events(0, 150, size=(size[0] + 1, size[1]))])
    assert list(perceiver.counters.faults()) == ["outside_events"]


@pytest.mark.parametrize(
    "keywords",
    [
        {"device": "tpu"},
        {"device": "cuda:99"},
        {"score_threshold": 30},
        {"output_rate": 0},
        {"width": 5000},
    ],
)
def test_bad_arguments_are_named(keywords):
    with pytest.raises(SettingError, match=str(*keywords.values())):
        Perceiver(**{"model": "det-nano", "width": 346, "height": 260} | keywords)
