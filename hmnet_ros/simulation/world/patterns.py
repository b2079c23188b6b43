"""Procedural textures and outlines: square float images from 0 to 1."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

SIDE = 256
Image = NDArray[Any]

_V, _U = (np.mgrid[:SIDE, :SIDE].astype(np.float32) + 0.5) / SIDE
_RADIUS = 2 * np.hypot(_U - 0.5, _V - 0.5)


def _enlarge(cells: Image, interpolation: int = cv2.INTER_NEAREST) -> Image:
    return cv2.resize(cells.astype(np.float32), (SIDE, SIDE), interpolation=interpolation)


def clouds(rng: Generator) -> Image:
    """Seamless noise with a power-law spectrum, like asphalt, foliage or cloth."""
    frequency = np.hypot(np.fft.fftfreq(SIDE)[:, None], np.fft.rfftfreq(SIDE)) + 2 / SIDE
    phases = np.exp(2j * np.pi * rng.random(frequency.shape))
    image = np.fft.irfft2(phases * frequency ** -rng.uniform(1.0, 2.0))
    return np.clip(0.5 + (image - image.mean()) / (image.std() * rng.uniform(2, 5)), 0, 1)


def facade(rng: Generator) -> Image:
    """Storeys of windows in a stained wall."""
    across, down = rng.integers(2, 7, size=2)
    reach = np.maximum(
        abs(_U * across % 1 - 0.5) / rng.uniform(0.15, 0.45),
        abs(_V * down % 1 - 0.5) / rng.uniform(0.15, 0.4),
    )
    wall = rng.uniform(0.1, 0.8) + rng.uniform(0, 0.3) * (clouds(rng) - 0.5)
    wall = np.where(_V * down % 1 < rng.uniform(-0.1, 0.1), rng.random(), wall)
    panes = _enlarge(rng.random((down * 2, across * 2)) ** 3) * rng.uniform(0.2, 1)
    return np.where(reach < rng.uniform(0.7, 1), panes, np.where(reach < 1, rng.random(), wall))


def blocks(rng: Generator) -> Image:
    """Tiles in random greys or in black and white, like paving."""
    cells = rng.random(
        rng.integers(3, 40, size=2) if rng.random() < 0.5 else [rng.integers(4, 48)] * 2
    )
    return _enlarge(cells > 0.5 if rng.random() < 0.7 else cells)


def markers(rng: Generator) -> Image:
    """Framed squares of random bits on a sheet, like a calibration target or a wall of posters."""
    count, bits, gap = (int(rng.integers(*span)) for span in ((2, 8), (3, 8), (1, 4)))
    squares = np.pad(rng.random((count, bits, count, bits)) > 0.5, ((0, 0), (1, 1)) * 2)
    sheet = np.pad(squares, ((0, 0), (gap, gap)) * 2, constant_values=True)
    return _enlarge(sheet.reshape(count * sheet.shape[1], -1) ^ (rng.random() < 0.2))


def lattice(rng: Generator) -> Image:
    """Stripes, checks or dots."""
    u, v = _U * rng.integers(2, 20) % 1, _V * rng.integers(2, 20) % 1
    duty = rng.uniform(0.15, 0.6)
    options = (u < duty, v < duty, (u < 0.5) ^ (v < 0.5), np.hypot(u - 0.5, v - 0.5) > duty / 2)
    return options[rng.integers(len(options))].astype(np.float32)


def scraps(rng: Generator) -> Image:
    """Overlapping shapes of all sizes, whose edges have the statistics of clutter."""
    image = np.full((SIDE, SIDE), rng.random(), np.float32)
    for size in np.sort(3 / rng.uniform(0.04, 1, rng.integers(20, 400)))[::-1]:
        x, y, w, h = map(int, (*rng.integers(SIDE, size=2), *(size * rng.uniform(0.2, 1.5, 2))))
        grey = (rng.random() ** 2,)
        if rng.random() < 0.5:
            cv2.rectangle(image, (x - w, y - h), (x + w, y + h), grey, -1)
        else:
            cv2.ellipse(image, (x, y), (w, h), rng.uniform(0, 180), 0, 360, grey, -1)
    return image


def wheel(rng: Generator) -> Image:
    return np.where(rng.uniform(0.4, 0.72) > _RADIUS, rng.uniform(0.1, 1), 0.0)


def disc(_: Generator) -> Image:
    return _RADIUS < 1


def blob(rng: Generator) -> Image:
    """A ragged outline, like a bush, a crown or a bag."""
    rough = _enlarge(rng.random([rng.integers(3, 24)] * 2), cv2.INTER_CUBIC)
    return _RADIUS + rng.uniform(0.1, 0.7) * rough < 1.05


def skyline(rng: Generator) -> Image:
    style = rng.choice([cv2.INTER_NEAREST, cv2.INTER_CUBIC])
    return rng.uniform(0.1, 0.8) * _enlarge(rng.random((1, rng.integers(4, 50))), style) < _V


def railing(rng: Generator) -> Image:
    return (_U * rng.integers(6, 30) % 1 < 0.25) | (_V * rng.integers(1, 4) % 1 < 0.12)


PATTERNS: dict[str, tuple[Callable[[Generator], Image], int]] = {
    pattern.__name__: (pattern, count)
    for pattern, count in [
        (clouds, 40),
        (facade, 60),
        (blocks, 50),
        (markers, 50),
        (lattice, 30),
        (scraps, 50),
        (wheel, 10),
        (disc, 1),
        (blob, 60),
        (skyline, 20),
        (railing, 10),
    ]
}
"""Each pattern by name, and how many of it a library holds."""
