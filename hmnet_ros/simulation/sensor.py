"""A DAVIS-like sensor: from brightness to events and frames, with the flaws of the real one."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from hmnet_ros.common.jit import kernel
from hmnet_ros.common.rng import Rng
from hmnet_ros.events import MS, SECOND, Events

Brightness = NDArray[np.float32]


@dataclass(frozen=True)
class SensorParams:
    """How a sensor's pixels respond to light."""

    threshold: float = 0.25
    """The change of log brightness that makes an ON event."""
    off_ratio: float = 1.0
    """The OFF threshold over the ON threshold."""
    spread: float = 0.1
    """Standard deviation of the thresholds between pixels, as a share of them."""
    refractory_ns: int = MS
    lag_ns: int = MS
    """Time constant of the photoreceptor at mid-grey. It is slower in the dark."""
    dark_level: float = 0.02
    """Dark current, as a brightness. It hides contrast in deep shade."""
    blur: float = 0.5
    """Standard deviation of the lens's blur, in pixels."""

    @staticmethod
    def draw(rng: Rng) -> SensorParams:
        return SensorParams(
            threshold=rng.log_uniform(0.14, 0.5),
            off_ratio=rng.log_uniform(0.7, 1.4),
            spread=rng.uniform(0.04, 0.25),
            refractory_ns=int(rng.log_uniform(0.1, 6) * MS),
            lag_ns=int(rng.log_uniform(0.3, 8) * MS),
            dark_level=rng.log_uniform(0.004, 0.06),
            blur=rng.uniform(0.3, 0.85),
        )

    def focus(self, brightness: Brightness) -> Brightness:
        """The image as it reaches the pixels, blurred by the lens."""
        return np.asarray(cv2.GaussianBlur(brightness, (5, 5), self.blur), np.float32)


@kernel
def _fire(
    before: NDArray[Any],
    after: NDArray[Any],
    reference: NDArray[Any],
    thresholds: NDArray[Any],
    ready_ns: NDArray[Any],
    span_ns: tuple[int, int],
    refractory_ns: int,
) -> NDArray[np.int64]:
    """Cross thresholds along a straight line in log brightness. Rows: time, x, y, polarity."""
    start_ns, duration_ns = span_ns[0], span_ns[1] - span_ns[0]
    max_count = 0
    for y in range(len(after)):
        for x in range(after.shape[1]):
            max_count += int(
                abs(after[y, x] - reference[y, x]) / min(thresholds[0, y, x], thresholds[1, y, x])
                + 0.001
            )
    fired, count = np.empty((4, max_count), np.int64), 0
    for y in range(len(after)):
        for x in range(after.shape[1]):
            first, change = before[y, x], after[y, x] - before[y, x]
            polarity = int(change > 0)
            step = thresholds[1, y, x] if polarity else -thresholds[0, y, x]
            while (after[y, x] - reference[y, x]) / step >= 1 and change != 0 and count < max_count:
                share = min(max((reference[y, x] + step - first) / change, 0.0), 0.9999)
                t_ns = max(start_ns + int(share * duration_ns), ready_ns[y, x])
                if t_ns >= span_ns[1]:
                    break
                fired[0, count], fired[1, count], fired[2, count], fired[3, count] = (
                    t_ns,
                    x,
                    y,
                    polarity,
                )
                count += 1
                ready_ns[y, x] = t_ns + refractory_ns
                # What changed while the pixel was blind is lost.
                reached = first + change * (t_ns - start_ns) / duration_ns
                crossed = reference[y, x] + step
                reference[y, x] = max(reached, crossed) if polarity else min(reached, crossed)
    return fired[:, :count]


class EventSimulator:
    """Turns a sequence of brightness images, the first at time zero, into noiseless events."""

    def __init__(
        self, first: Brightness, params: SensorParams, generator: np.random.Generator
    ) -> None:
        self._params, self._t_ns = params, 0
        self._level = np.log(first + np.float32(params.dark_level))
        mismatch = np.exp(params.spread * generator.standard_normal((2, *first.shape), np.float32))
        self._thresholds = (
            mismatch
            * np.array([params.off_ratio, 1], np.float32)[:, None, None]
            * np.float32(params.threshold)
        )
        # A sensor that has been running has each pixel somewhere between its thresholds.
        head_start = generator.uniform(-0.9, 0.9, first.shape).astype(np.float32)
        self._reference = self._level + head_start * self._thresholds.min(0)
        self._ready_ns = np.zeros(first.shape, np.int64)

    def advance(self, brightness: Brightness, t_ns: int) -> Events:
        """The events from the last image's time up to ``t_ns``, in order, on whole microseconds."""
        params = self._params
        speed = (brightness + np.float32(0.03)) * np.float32(
            4 * (t_ns - self._t_ns) / params.lag_ns
        )
        target = np.log(brightness + np.float32(params.dark_level))
        level = target + (self._level - target) / (1 + speed)
        t, x, y, p = _fire(
            self._level,
            level,
            self._reference,
            self._thresholds,
            self._ready_ns,
            (self._t_ns, t_ns),
            params.refractory_ns,
        )
        self._level, self._t_ns = level, t_ns
        return sorted_by_time(
            Events(t // 1000 * 1000, x.astype(np.uint16), y.astype(np.uint16), p.astype(np.uint8))
        )


def sorted_by_time(events: Events) -> Events:
    """A stable sort of events whose times are whole microseconds."""
    offsets_us = (events.t_ns - events.t_ns.min(initial=np.iinfo(np.int64).max)) // 1000
    narrow = offsets_us.astype(np.min_scalar_type(offsets_us.max(initial=0)))  # allows a radix sort
    return events[np.argsort(narrow, kind="stable")]


class Noise:
    """Events that no motion caused: background activity, hot pixels and flickering lights.

    The ranges span real DAVIS346 recordings: 0.003 events/s a pixel in daylight, several in a dim
    room, and hot pixels from tens to thousands of events a second.
    """

    def __init__(self, rng: Rng, brightness: Brightness) -> None:
        height, width = brightness.shape
        self._rng = generator = np.random.default_rng(rng.child_seed())
        self._width, self._on_share = width, rng.uniform(0.35, 0.9)
        background = rng.log_uniform(0.002, 0.3) if rng.bernoulli(0.6) else rng.log_uniform(0.3, 4)
        rates = background * generator.standard_exponential((height, width), np.float32)
        if rng.bernoulli(0.35):  # in dim light, the darkest pixels are by far the noisiest
            darkness = (brightness + np.float32(0.01)) ** -rng.uniform(1, 3)
            rates *= (
                np.minimum(darkness * (rng.log_uniform(0.3, 8) / darkness.mean()), 80) / background
            )
        hot = generator.integers(
            rates.size, size=int(rng.log_uniform(0.5, 40) * rates.size / 90_000)
        )
        rates.flat[hot] = np.exp(generator.uniform(np.log(10), np.log(3000), len(hot)))
        for _ in range(rng.choice([0] * 12 + [1, 2, 3])):
            w, h = (int(rng.log_uniform(4, 90)) for _ in range(2))
            x, y = rng.randrange(width), rng.randrange(height)
            rates[y : y + h, x : x + w] += rng.log_uniform(10, 300) * min(1, 600 / (w * h))
        self._cumulative = np.cumsum(rates, dtype=np.float64)

    def add_to(self, events: Events, start_ns: int, end_ns: int) -> Events:
        """The events of an interval with that interval's noise mixed in, in time order."""
        return sorted_by_time(Events.join([events, self.between(start_ns, end_ns)]))

    def between(self, start_ns: int, end_ns: int) -> Events:
        """Noise events in time order."""
        generator, total = self._rng, self._cumulative[-1]
        count = generator.poisson(total * (end_ns - start_ns) / SECOND)
        pixel = generator.permutation(
            np.searchsorted(self._cumulative, np.sort(generator.random(count)) * total)
        )
        y, x = np.divmod(pixel, self._width)
        t_ns = np.sort(generator.integers(start_ns // 1000, end_ns // 1000, count)) * 1000
        return Events(
            t_ns,
            x.astype(np.uint16),
            y.astype(np.uint16),
            (generator.random(count) < self._on_share).astype(np.uint8),
        )


class Exposure:
    """Turns brightness into 8-bit frames, with a gain fixed by the first image."""

    def __init__(self, rng: Rng, first: Brightness) -> None:
        self._rng = np.random.default_rng(rng.child_seed())
        self._gamma = rng.uniform(0.55, 1.1)
        self._gain = rng.uniform(0.16, 0.6) ** (1 / self._gamma) / max(float(first.mean()), 1e-3)
        self._black, self._grain = rng.uniform(0, 12), rng.log_uniform(0.5, 5)

    def develop(self, brightness: Brightness) -> NDArray[np.uint8]:
        """The frame that this linear brightness gives, with fresh grain."""
        grain = self._grain * self._rng.standard_normal(brightness.shape, np.float32)
        values = 255 * (brightness * self._gain).clip(0) ** self._gamma + self._black + grain
        return np.asarray(np.clip(values, 0, 255), np.uint8)


class FrameFault:
    """What spoils a camera's frames while its events go on: darkness, glare or motion blur."""

    def __init__(self, rng: Rng) -> None:
        kind = rng.choice(["dark", "dark", "blinded", "blurred"])
        gains = {"dark": rng.log_uniform(0.002, 0.1), "blinded": rng.log_uniform(4, 80)}
        self._gain, self._smear = np.float32(gains.get(kind, 1)), (1, 1)
        if kind == "blurred":
            self._smear = round(rng.log_uniform(5, 30)), rng.randint(1, 7)

    def spoil(self, brightness: Brightness) -> Brightness:
        return np.asarray(cv2.blur(brightness, self._smear), np.float32).clip(0) * self._gain
