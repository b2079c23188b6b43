"""Films a scene with a simulated sensor."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

import numpy as np

from hmnet_ros.common.rng import Rng
from hmnet_ros.events import SECOND, Events
from hmnet_ros.simulation.collage import Collage
from hmnet_ros.simulation.sensor import Brightness, EventSimulator, SensorParams
from hmnet_ros.simulation.world.scene import Scene, View

DAVIS346 = (346, 260)


class Sample(NamedTuple):
    t_ns: int
    view: View
    brightness: Brightness
    """As it falls on the sensor, behind the lens."""
    events: Events
    """Those since the shot before, without noise."""


def film(
    scene: Scene | Collage, rng: Rng, interval_ns: int, start_s: float = 0.0
) -> Iterator[Sample]:
    """Shots without end, through a sensor of random make. Their time zero is ``start_s``."""
    pixels = SensorParams.draw(rng)
    view = scene.render(start_s)
    brightness = pixels.focus(view.brightness)
    simulator = EventSimulator(brightness, pixels, np.random.default_rng(rng.child_seed()))
    yield Sample(0, view, brightness, Events.allocate())
    for t_ns in count(interval_ns, interval_ns):
        view = scene.render(start_s + t_ns / SECOND)
        brightness = pixels.focus(view.brightness)
        yield Sample(t_ns, view, brightness, simulator.advance(brightness, t_ns))
