"""A picture set in motion: a camera pans, zooms and shakes, and cut-outs move on their own."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from hmnet_ros.common.rng import Rng
from hmnet_ros.geometry.boxes import area, intersection
from hmnet_ros.simulation.sensor import Brightness
from hmnet_ros.simulation.world.scene import View

Matrix = NDArray[np.float64]
"""A 3x3 affine map, between coordinates in which the first pixel reaches from 0 to 1."""
_UNKNOWN_SURFACE = np.uint8(255)


def similarity(scale: float, angle: float, source: Any, target: Any) -> Matrix:
    """Scales and turns about the point ``source``, which it takes to ``target``."""
    cos, sin = scale * math.cos(angle), scale * math.sin(angle)
    x, y = source
    shift = target[0] - cos * x + sin * y, target[1] - sin * x - cos * y
    return np.array([[cos, -sin, shift[0]], [sin, cos, shift[1]], [0, 0, 1]])


def warp(
    pixels: NDArray[Any],
    matrix: Matrix,
    size: Sequence[int],
    border: int,
    method: int = cv2.INTER_LINEAR,
) -> NDArray[Any]:
    centred = matrix[:2].copy()
    centred[:, 2] += (centred[:, :2].sum(1) - 1) / 2  # OpenCV counts from a pixel's middle
    return cv2.warpAffine(pixels, centred, size, flags=method, borderMode=border)


def warp_boxes(boxes: NDArray[Any], matrix: Matrix) -> NDArray[np.float64]:
    """The boxes of warped objects. Each object is assumed to fill the ellipse inside its box."""
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2 @ matrix[:2, :2].T + matrix[:2, 2]
    reach = np.sqrt(((boxes[:, 2:] - boxes[:, :2]) / 2) ** 2 @ matrix[:2, :2].T ** 2)
    return np.hstack([centres - reach, centres + reach])


def share_inside(boxes: NDArray[Any], region: Sequence[float]) -> NDArray[np.float64]:
    """The share of each box's area that lies inside the region x1, y1, x2, y2."""
    return intersection(boxes, np.asarray(region)) / area(boxes)


@dataclass(frozen=True)
class Motion:
    """A steady motion plus a vibration, which ends at ``stop_s``. The default is no motion."""

    velocity: tuple[float, float] = (0.0, 0.0)
    """In pixels per second."""
    growth: float = 0.0
    """The change of the scale's logarithm per second."""
    spin: float = 0.0
    """In radians per second."""
    shake: tuple[float, float] = (0.0, 0.0)
    """The vibration's amplitude in pixels."""
    frequency: float = 0.0
    """The vibration's frequency in radians per second."""
    stop_s: float = math.inf

    @staticmethod
    def draw(rng: Rng, max_speed: float) -> Motion:
        speed, heading = rng.log_uniform(6, max_speed), rng.gauss(0, 0.6) + rng.choice([0, 3])
        shake = rng.log_uniform(0.2, 3) * rng.bernoulli(0.6)
        return Motion(
            (speed * math.cos(heading), speed * math.sin(heading)),
            rng.around(0.8) * rng.bernoulli(0.6),
            rng.gauss(0, 0.1),
            (rng.gauss(0, shake / 2), rng.gauss(0, shake)),
            rng.uniform(8, 50),
        )

    def at(self, t: float, source: Any, target: Any) -> Matrix:
        """Puts the point ``source`` at ``target`` at time zero, and moves on from there."""
        t = min(t, self.stop_s)
        swing = math.sin(self.frequency * t)
        place = [target[i] + self.velocity[i] * t + self.shake[i] * swing for i in range(2)]
        return similarity(math.exp(self.growth * t), self.spin * t, source, place)


class Layer(NamedTuple):
    """A picture with its objects. Its point ``anchor`` starts at ``place`` on the sensor."""

    brightness: Brightness
    opacity: Brightness | None
    boxes: NDArray[np.float64]
    class_ids: NDArray[np.int64]
    visible: NDArray[np.float64]
    anchor: tuple[float, float]
    place: tuple[float, float]
    motion: Motion
    surfaces: NDArray[np.uint8] | None = None
    """The class mask of a background that has no cut-outs in front of it."""
    depth_m: NDArray[np.float32] | None = None
    """Its depth map at the scale of ``middle_s``."""


class Collage:
    """A background with cut-outs in front of it, which can be filmed like a scene.

    The cut-outs move with the background, and by their own motion too. Each layer is at its place
    at ``middle_s``.
    """

    def __init__(self, layers: Sequence[Layer], size: tuple[int, int], middle_s: float) -> None:
        self._layers, self._size, self._middle_s = layers, size, middle_s
        self.class_ids = np.concatenate([layer.class_ids for layer in layers])

    def _matrices(self, t: float) -> list[Matrix]:
        back, t = self._layers[0], t - self._middle_s
        camera = back.motion.at(t, back.place, back.place)
        return [
            back.motion.at(t, back.anchor, back.place),
            *(camera @ each.motion.at(t, each.anchor, each.place) for each in self._layers[1:]),
        ]

    def render(self, t: float) -> View:
        """The view at ``t`` seconds. Tracks, and maps that it lacks, are marked as unknown."""
        size, (first, *matrices) = self._size, self._matrices(t)
        back, *cut_outs = self._layers
        brightness = warp(back.brightness, first, size, cv2.BORDER_REPLICATE)
        boxes, visible = warp_boxes(back.boxes, first), back.visible
        for layer, matrix in zip(cut_outs, matrices, strict=True):
            (region,) = warp_boxes(np.array([[0, 0, *layer.brightness.shape[::-1]]]), matrix)
            _paste(brightness, layer, matrix, region)
            visible = np.append(visible * (1 - 0.7 * share_inside(boxes, region)), layer.visible)
            boxes = np.vstack([boxes, warp_boxes(layer.boxes, matrix)])
        zoom = math.hypot(*first[0, :2])
        depth_m = None if back.depth_m is None else back.depth_m / zoom
        return View(
            brightness,
            boxes,
            visible * share_inside(boxes, (0, 0, *size)) ** 0.7,
            np.full((len(boxes), 3), np.nan),
            np.broadcast_to(np.int32(0), brightness.shape),
            _warp_map(back.surfaces, first, size, _UNKNOWN_SURFACE),
            _warp_map(depth_m, first, size, np.float32("nan")),
        )


def _warp_map(
    values: NDArray[Any] | None, matrix: Matrix, size: Sequence[int], unknown: Any
) -> Any:
    if values is None:
        return np.broadcast_to(unknown, size[::-1])
    return warp(values, matrix, size, cv2.BORDER_REPLICATE, cv2.INTER_NEAREST)


def _paste(brightness: Brightness, layer: Layer, matrix: Matrix, region: NDArray[Any]) -> None:
    x1, y1, x2, y2 = np.add(region, (-2, -2, 3, 3)).clip(0, brightness.shape[::-1] * 2).astype(int)
    if x2 > x1 and y2 > y1 and layer.opacity is not None:
        matrix, size = similarity(1, 0, (x1, y1), (0, 0)) @ matrix, (x2 - x1, y2 - y1)
        behind = brightness[y1:y2, x1:x2]
        front = warp(layer.brightness, matrix, size, cv2.BORDER_REPLICATE)
        behind += (front - behind) * warp(layer.opacity, matrix, size, cv2.BORDER_CONSTANT)
