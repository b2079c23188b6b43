"""A generated recording, with the truth about it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from hmnet_ros.common.rng import Rng
from hmnet_ros.events import SECOND, STEP_NS, Events, Frame
from hmnet_ros.simulation.filming import film
from hmnet_ros.simulation.sensor import Exposure, Noise, in_time_order
from hmnet_ros.simulation.world.scene import Scene, View

_STEPS_A_FRAME = 8


class Moment(NamedTuple):
    """The 5 ms that end at ``t_ns``."""

    t_ns: int
    events: Events
    frame: Frame | None
    view: View


@dataclass(frozen=True)
class SimulatedSequence:
    """A scene filmed by a noisy sensor, rendered every 5 ms, with frames at 25 Hz."""

    scene: Scene
    seed: int
    duration_s: float

    def moments(self) -> Iterator[Moment]:
        rng = Rng(f"sensor {self.seed}")
        shots = film(self.scene, rng, STEP_NS)
        first = next(shots).brightness
        noise, exposure = Noise(rng, first), Exposure(rng, first)
        for step, shot in enumerate(islice(shots, round(self.duration_s * SECOND / STEP_NS))):
            events = in_time_order(
                Events.join([shot.events, noise.between(shot.t_ns - STEP_NS, shot.t_ns)])
            )
            frame = (
                None
                if step % _STEPS_A_FRAME
                else Frame(shot.t_ns, exposure.develop(shot.brightness))
            )
            yield Moment(shot.t_ns, events, frame, shot.view)
