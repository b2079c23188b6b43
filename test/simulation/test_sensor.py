import numpy as np
import pytest

from hmnet_ros.common.rng import Rng
from hmnet_ros.events import MS, SECOND, Events
from hmnet_ros.simulation.sensor import EventSimulator, Noise, SensorParams

IDEAL = {"threshold": 0.2, "spread": 0.0, "refractory_ns": 0, "lag_ns": 1, "dark_level": 0.0}


def ramp(log_change, **flaws):
    """The events of 400 pixels whose log brightness changes evenly for 100 ms."""
    first = np.ones((20, 20), np.float32)
    simulator = EventSimulator(first, SensorParams(**IDEAL | flaws), np.random.default_rng(0))
    return Events.join(
        [
            simulator.advance(first * np.float32(np.exp(log_change * i / 10)), i * 10 * MS)
            for i in range(1, 11)
        ]
    )


def counts(events):
    return np.bincount(events.y * 20 + events.x, minlength=400)


@pytest.mark.parametrize("change", [4, -4])
def test_a_pixel_fires_once_for_each_threshold_crossed(change):
    events = ramp(change)
    assert set(counts(events)) <= {19, 20}
    assert set(events.p) == {change > 0}
    assert (np.diff(events.t_ns) >= 0).all()


def test_a_still_scene_is_silent():
    assert len(ramp(0)) == 0


def test_thresholds_differ_between_pixels():
    assert counts(ramp(4, spread=0.2)).std() == pytest.approx(0.2 * 20, rel=0.2)


def test_a_pixel_is_blind_for_its_refractory_time():
    events = ramp(4, refractory_ns=12 * MS)
    assert np.diff(events.t_ns[(events.x == 3) & (events.y == 3)]).min() == 12 * MS


def test_noise_spans_the_rates_of_real_sensors_and_has_hot_pixels():
    recordings = [
        Noise(Rng(seed), np.ones((260, 346), np.float32)).between(0, SECOND) for seed in range(40)
    ]
    rates = [len(events) / 346 / 260 for events in recordings]
    hottest = [np.bincount(e.y.astype(int) * 346 + e.x).max() for e in recordings]
    assert min(rates) < 0.02 and max(rates) > 2
    assert max(hottest) > 1000
