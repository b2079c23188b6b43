"""Films a scene with a simulated sensor."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

import numpy as np

from hmnet_ros.events import SECOND, Events
from hmnet_ros.simulation.chance import Chance
from hmnet_ros.simulation.collage import Collage
from hmnet_ros.simulation.scene import Scene, View
from hmnet_ros.simulation.sensor import Brightness, EventSimulator, Pixels

DAVIS346 = (346, 260)


class Shot(NamedTuple):
    t_ns: int
    view: View
    brightness: Brightness
    """As it falls on the sensor, behind the lens."""
    events: Events
    """Those since the shot before, without noise."""


def film(
    scene: Scene | Collage, chance: Chance, interval_ns: int, start_s: float = 0.0
) -> Iterator[Shot]:
    """Shots without end, through a sensor of random make. Their time zero is ``start_s``."""
    pixels = Pixels.draw(chance)
    view = scene.render(start_s)
    brightness = pixels.focus(view.brightness)
    simulator = EventSimulator(brightness, pixels, np.random.default_rng(chance.child_seed()))
    yield Shot(0, view, brightness, Events.allocate())
    for t_ns in count(interval_ns, interval_ns):
        view = scene.render(start_s + t_ns / SECOND)
        brightness = pixels.focus(view.brightness)
        yield Shot(t_ns, view, brightness, simulator.advance(brightness, t_ns))
