import numpy as np
import pytest
from support import random_events, rows, split

from hmnet_ros.errors import SettingError
from hmnet_ros.events import MS, Events
from hmnet_ros.events.noise import NoiseFilter
from hmnet_ros.inference import Perceiver
from hmnet_ros.simulation.sensor import sorted_by_time


def pixel(x, y, rate, start_ms=0, end_ms=2000):
    t_ns = np.arange(start_ms * MS, end_ms * MS, 10**9 // rate)
    return Events(t_ns, *(np.full(len(t_ns), n) for n in (x, y, 1)))


def test_a_hot_pixel_is_muted_until_it_cools_and_a_brief_burst_is_not():
    hot, cooled, burst = pixel(1, 1, 2000), pixel(1, 1, 50, 2500, 3000), pixel(9, 9, 2000, 0, 20)
    kept = NoiseFilter(64, 48, hot_pixel_rate=200)(
        sorted_by_time(Events.join([hot, cooled, burst]))
    )
    assert rows(kept[kept.t_ns > 30 * MS]) == rows(cooled)
    assert rows(kept[kept.x == 9]) == rows(burst)


def test_a_hot_pixel_confirms_neither_itself_nor_its_neighbour():
    events = sorted_by_time(Events.join([pixel(0, 0, 2000), pixel(1, 1, 5, 100)]))
    assert len(NoiseFilter(64, 48, 200, support_ms=10)(events)) == 0


@pytest.mark.parametrize("seed", range(3))
def test_support_follows_its_definition_however_the_stream_is_split(seed):
    e = random_events(0, 100, 5, size=(18, 14), seed=seed)  # some lie off the sensor
    inside = rows(e.inside(16, 12))
    expected = [
        [t, x, y, p]
        for i, (t, x, y, p) in enumerate(inside)
        if any(t - s <= 4 * MS and max(abs(x - u), abs(y - v)) == 1 for s, u, v, _ in inside[:i])
    ]
    assert 0 < len(expected) < len(inside)
    assert rows(Events.join(list(map(NoiseFilter(16, 12, 0, 4), split(e, 20))))) == expected


def test_results_go_on_when_every_event_is_noise():
    perceiver = Perceiver("det-nano", 64, 48, tuned=False, noise_filter=NoiseFilter(64, 48, 0, 5))
    assert len(perceiver.feed(pixel(3, 3, 1000, 0, 201))) == 40 - 21
    assert (perceiver.counters.filtered_events, perceiver.counters.faults()) == (200, {})


def test_a_negative_setting_is_named():
    with pytest.raises(SettingError, match="support_ms=-1"):
        NoiseFilter(64, 48, support_ms=-1)
