"""Films a scene with a simulated sensor, as a stream for HMNet or as frames for a tracker."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count, islice, pairwise
from typing import NamedTuple

import numpy as np

from hmnet_ros.common.rng import Rng
from hmnet_ros.events import MS, SECOND, STEP_NS, Events, Frame
from hmnet_ros.simulation.collage import Collage
from hmnet_ros.simulation.sensor import Brightness, EventSimulator, Exposure, Noise, SensorParams
from hmnet_ros.simulation.world.scene import Scene, View

DAVIS346 = (346, 260)
"""The width and height of the sensor that is simulated by default."""
FOOTAGE_INTERVAL_NS = 10 * MS
_STEPS_PER_FRAME = 8


class Sample(NamedTuple):
    """One rendering of a scene, and the sensor's response to it."""

    t_ns: int
    view: View
    brightness: Brightness
    """The view's brightness after the blur of the lens."""
    events: Events
    """The events since the previous sample, without noise."""


def film(
    scene: Scene | Collage, rng: Rng, interval_ns: int, start_s: float = 0.0
) -> Iterator[Sample]:
    """Sample a scene endlessly, with a sensor whose parameters are drawn at random.

    The first sample has the time 0 and no events. It shows the scene at ``start_s``.
    """
    params = SensorParams.draw(rng)
    view = scene.render(start_s)
    brightness = params.focus(view.brightness)
    simulator = EventSimulator(brightness, params, np.random.default_rng(rng.child_seed()))
    yield Sample(0, view, brightness, Events.allocate())
    for t_ns in count(interval_ns, interval_ns):
        view = scene.render(start_s + t_ns / SECOND)
        brightness = params.focus(view.brightness)
        yield Sample(t_ns, view, brightness, simulator.advance(brightness, t_ns))


class SimulatedStep(NamedTuple):
    """The events of the 5 ms that end at ``t_ns``, with the frame and ground truth of that time."""

    t_ns: int
    events: Events
    frame: Frame | None
    view: View


@dataclass(frozen=True)
class SimulatedSequence:
    """A scene filmed by a noisy sensor. It is rendered every 5 ms, and has frames at 25 Hz."""

    scene: Scene
    seed: int
    duration_s: float

    def steps(self) -> Iterator[SimulatedStep]:
        rng = Rng(f"sensor {self.seed}")
        samples = film(self.scene, rng, STEP_NS)
        first = next(samples).brightness
        noise, exposure = Noise(rng, first), Exposure(rng, first)
        steps = round(self.duration_s * SECOND / STEP_NS)
        for step, (t_ns, view, brightness, events) in enumerate(islice(samples, steps)):
            frame = None if step % _STEPS_PER_FRAME else Frame(t_ns, exposure.develop(brightness))
            yield SimulatedStep(t_ns, noise.add_to(events, t_ns - STEP_NS, t_ns), frame, view)


class FrameCondition(NamedTuple):
    """How often frames are taken, and how they are exposed. Events are not affected."""

    samples_per_frame: int
    samples_exposed: int
    """This is odd, because a frame is stamped and labelled in the middle of its exposure."""
    light_share: float
    """The light that there is, as a share of the light that the exposure was set for."""


FRAME_CONDITIONS = {
    "day": FrameCondition(4, 1, 1.0),
    "dark": FrameCondition(4, 1, 0.02),
    "blurred": FrameCondition(10, 11, 1.0),
}


@dataclass
class Footage:
    """A scene as a tracker sees it. It is filmed once, and gives frames for any condition."""

    scene: Scene
    rng: Rng
    intervals: int
    """How long the scene is filmed, in units of ``interval_ns``."""
    interval_ns: int = FOOTAGE_INTERVAL_NS
    start_s: float = 0.0

    def __post_init__(self) -> None:
        samples = film(self.scene, self.rng, self.interval_ns, self.start_s)
        self._samples = list(islice(samples, self.intervals + 1))
        first = self._samples[0].brightness
        self._noise, self._exposure = Noise(self.rng, first), Exposure(self.rng, first)

    def frames(self, condition: FrameCondition) -> Iterator[tuple[Frame, Events, View]]:
        """Each frame, with the events since the previous frame and with its ground truth.

        The events are simulated for just that interval, so they need no synchronising.
        """
        reach = condition.samples_exposed // 2
        numbers = range(0, self.intervals + 1 - reach, condition.samples_per_frame)
        for before, now in pairwise(numbers):
            sample, exposed = self._samples[now], self._samples[now - reach : now + reach + 1]
            brightness = np.mean([each.brightness for each in exposed], 0) * condition.light_share
            events = Events.join([each.events for each in self._samples[before + 1 : now + 1]])
            events = self._noise.add_to(events, before * self.interval_ns, sample.t_ns)
            yield Frame(sample.t_ns, self._exposure.develop(brightness)), events, sample.view
