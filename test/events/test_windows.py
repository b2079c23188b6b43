from itertools import pairwise

import numpy as np
import pytest
from support import at_ms, random_events, rows, split

from hmnet_ros.events import MS, Events
from hmnet_ros.events.windows import Windower


def cut(*parts, start_ns=None):
    windower, windows = Windower(start_ns), []
    for part in parts:
        windower.push(part)
        windows += iter(windower.pop, None)
    return windows + windower.flush(), windower.counters


def outline(windows):
    return [(w.start_ns / MS, len(w.events)) for w in windows]


def test_windows_are_half_open_and_close_on_a_later_event():
    windower = Windower()
    windower.push(at_ms(2, 6.999999))
    assert windower.pop() is None
    windower.push(at_ms(7))
    assert outline([windower.pop(), *windower.flush()]) == [(2, 2), (7, 1)]


def test_events_before_a_given_start_are_passed_over():
    windows, counters = cut(random_events(0, 300), start_ns=200 * MS)
    assert (windows[0].start_ns, len(windows), counters.faults()) == (200 * MS, 20, {})


def test_a_gap_is_stepped_through():
    windows, counters = cut(random_events(0, 10), random_events(500, 510))
    assert [w.start_ns for w in windows] == list(range(0, 510 * MS, 5 * MS))
    assert (counters.empty_windows, counters.faults()) == (98, {})


def test_sparse_events_are_all_kept():
    windows, counters = cut(at_ms(*range(0, 3000, 100)))
    assert (sum(len(w.events) for w in windows), counters.faults()) == (30, {})


@pytest.mark.parametrize("resumes_ms", [1700, 0, 3_600_000])
def test_a_jump_resets_once_and_loses_none_of_its_events(resumes_ms):
    after = random_events(resumes_ms, resumes_ms + 100)
    windows, counters = cut(random_events(1000, 1100), after)
    (first,) = [i for i, window in enumerate(windows) if window.after_jump]
    assert counters.faults() == {"resets": 1}
    assert rows(Events.join([w.events for w in windows[first:]])) == rows(after)


@pytest.mark.parametrize(
    "strays", [at_ms(1350), at_ms(0, 0, 1), at_ms(9e9, 5, 7e7), random_events(9000, 9033)]
)
def test_strays_are_dropped_and_reset_nothing(strays):
    before, after = random_events(1000, 1050), random_events(1050, 1100)
    windows, counters = cut(before, strays, after)
    assert outline(windows) == outline(cut(before, after)[0])
    assert counters.faults() == {"stray_events": len(strays)}


def test_a_late_event_joins_the_open_window():
    windows, counters = cut(at_ms(0, 6, 12, 18, 21, 11, 22))
    assert outline(windows)[-1] == (20, 3)
    assert counters.faults() == {"late_events": 1}


def test_discarding_neither_resets_nor_leaves_empty_windows():
    windower = Windower()
    windower.push(random_events(0, 2000))
    windower.pop()
    windower.discard()
    windower.push(random_events(2002, 2010))
    assert [(w.start_ns, w.after_jump) for w in windower.flush()] == [
        (2000 * MS, False),
        (2005 * MS, False),
    ]
    assert list(windower.counters.faults()) == ["dropped_events"]


@pytest.mark.parametrize("seed", range(20))
def test_a_disorderly_stream_gives_the_same_windows_however_it_is_split(seed):
    rng = np.random.default_rng(seed)
    leaps = rng.choice([0.2, -3, -40, 30, 400, 900, -900], 3000, p=[0.97, 0.015] + [0.003] * 5)
    times = np.cumsum(leaps) + (rng.random(3000) < 0.01) * rng.normal(0, 500, 3000)
    whole, counters = cut(at_ms(*times))
    for pieces in (7, 4000):
        parts, part_counters = cut(*split(at_ms(*times), pieces, seed))
        assert (outline(parts), part_counters) == (outline(whole), counters)
    assert all(w.events.t_ns.max(initial=w.start_ns) < w.end_ns for w in whole)
    kept = [len(w.events) for w in whole]  # a jump also ends the window that was open
    assert 0 <= len(times) - sum(kept) - counters.stray_events <= counters.resets * max(kept)
    assert all(b.after_jump or b.start_ns == a.end_ns for a, b in pairwise(whole))


@pytest.mark.parametrize("seed", range(10))
def test_without_a_jump_every_event_is_in_one_window_in_its_order(seed):
    rng = np.random.default_rng(seed)
    times = np.cumsum(rng.choice([0, 0.3, 7, 60, 480], 2000, p=[0.2, 0.7, 0.08, 0.01, 0.01]))
    events = at_ms(*(times - rng.uniform(0, 2, 2000)))
    windows, _ = cut(*split(events, 50, seed))
    assert rows(Events.join([w.events for w in windows])) == rows(events)
