"""A scene as a tracker gets it: frames, each with the events since the one before."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np

from hmnet_ros.common.rng import Rng
from hmnet_ros.events import MS, Events, Frame
from hmnet_ros.simulation.filming import film
from hmnet_ros.simulation.sensor import Exposure, Noise, in_time_order
from hmnet_ros.simulation.world.scene import Scene, View

SHOT_NS = 10 * MS


class Light(NamedTuple):
    """How frames are taken. Events are the same in all."""

    shots_a_frame: int
    shots_exposed: int
    """Odd, as a frame is stamped and labelled in the middle of its exposure."""
    share: float
    """Of the light that the exposure was set for."""


LIGHTS = {"day": Light(4, 1, 1.0), "dark": Light(4, 1, 0.02), "blurred": Light(10, 11, 1.0)}


@dataclass
class Footage:
    """Films a scene from ``start_s`` on, once, to be developed in any light."""

    scene: Scene
    rng: Rng
    shots: int
    interval_ns: int = SHOT_NS
    start_s: float = 0.0

    def __post_init__(self) -> None:
        filmed = film(self.scene, self.rng, self.interval_ns, self.start_s)
        self._shots = list(islice(filmed, self.shots + 1))
        first = self._shots[0].brightness
        self._noise, self._exposure = Noise(self.rng, first), Exposure(self.rng, first)

    def frames(self, light: Light) -> Iterator[tuple[Frame, Events, View]]:
        reach = light.shots_exposed // 2
        for before, now in pairwise(range(0, self.shots + 1 - reach, light.shots_a_frame)):
            shot, exposed = self._shots[now], self._shots[now - reach : now + reach + 1]
            brightness = np.mean([each.brightness for each in exposed], 0) * light.share
            events = [each.events for each in self._shots[before + 1 : now + 1]]
            events.append(self._noise.between(before * self.interval_ns, shot.t_ns))
            frame = Frame(shot.t_ns, self._exposure.develop(brightness))
            yield frame, in_time_order(Events.join(events)), shot.view
