"""Back-projects 2D boxes into 3D boxes, with a depth map."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hmnet_ros.geometry.camera_model import CameraModel, Floats

_FOOTPRINTS_M = {
    "car": (1.8, 4.4),
    "truck": (2.5, 8.0),
    "bus": (2.5, 12.0),
    "motorcycle": (0.8, 2.1),
    "bicycle": (0.6, 1.8),
    "rider": (0.7, 1.9),  # a person together with their bicycle or motorcycle
    "pedestrian": (0.4, 0.6),
    "person": (0.4, 0.6),
}
"""Each class's typical width and length. Any other class is taken to be as deep as it is wide."""
_MARGINS = np.array([-0.4, -0.2, 0.4, 0])
"""A box's surroundings, in shares of its size. The ground below it has the object's own depth."""
_BAND = 0.03
"""An object's depths lie within this share of each other, plus half its length."""
_CANDIDATES = np.linspace(0.02, 0.98, 25)
"""The quantiles of a box's depths that are tried as the object's."""
_MAX_SAMPLES = 64


class Box3D(NamedTuple):
    """An upright box that faces the camera, in its optical frame: x right, y down, z forward."""

    centre_m: tuple[float, float, float]
    size_m: tuple[float, float, float]
    """Width, height, and thickness along the line of sight."""
    bearing: float
    """Its rotation about y, in radians."""


def backproject(
    boxes: ArrayLike, classes: Sequence[str], depth_m: NDArray[Any], camera: CameraModel
) -> list[Box3D | None]:
    """A 3D box for each 2D box, or None for one without any valid depth.

    The boxes and the depth map are both in the sensor's own, unrectified pixels.
    """
    corners = np.reshape(boxes, (-1, 4)).astype(float)
    boxes3d: list[Box3D | None] = []
    for box, rays, name in zip(corners, camera.rays(corners), classes, strict=True):
        footprint_m, surface_m = _FOOTPRINTS_M.get(name.lower()), None
        if np.isfinite([*box, *rays.flat]).all():
            surface_m = _surface_m(box, depth_m, footprint_m[1] / 2 if footprint_m else 1.0)
        boxes3d.append(None if surface_m is None else _box_behind(rays, surface_m, footprint_m))
    return boxes3d


def _surface_m(box: Floats, depth_m: NDArray[Any], reach_m: float) -> float | None:
    """The depth that fills the box but not its surroundings.

    A median would often be that of the wall behind a pedestrian, or of what stands before a car.
    """
    size = np.tile(box[2:] - box[:2], 2)
    stride = max(1, int(min(size.min(), len(depth_m))) // _MAX_SAMPLES)
    inside, wider = (_depths(depth_m, b, stride) for b in (box, box + _MARGINS * size))
    valid = inside[np.isfinite(inside)]
    if not len(valid):
        return None
    candidates = valid[(_CANDIDATES * len(valid)).astype(int)]
    bands = candidates + np.outer([-1, 1], reach_m + _BAND * candidates)
    (low, high), (wide_low, wide_high) = inside.searchsorted(bands), wider.searchsorted(bands)
    around = (wide_high - wide_low) - (high - low)
    best = np.argmax((high - low) / len(inside) - around / max(len(wider) - len(inside), 1))
    return float(inside[(low[best] + high[best]) // 2])


def _depths(depth_m: NDArray[Any], box: Floats, stride: int) -> Floats:
    """The depths within a box, sorted. Invalid ones become infinity."""
    x1, y1, x2, y2 = box.clip(0, 2**31).round().astype(int).tolist()
    depths = depth_m[y1:y2:stride, x1:x2:stride].astype(float).ravel()
    return np.sort(np.where(depths > 0, depths, np.inf))


def _box_behind(rays: Floats, surface_m: float, footprint_m: tuple[float, float] | None) -> Box3D:
    """The 3D box behind a visible surface.

    Depth shows only the near side. On average that lies half a mean chord before the centre, and a
    footprint's mean chord is its area over its apparent width, whichever way it is turned.
    """
    (left, _), (_, top), (right, _), (_, bottom) = rays.tolist()
    left, right = math.atan(left), math.atan(right)
    bearing = (left + right) / 2
    range_m = surface_m / math.cos(bearing)
    width = max(2 * range_m * math.tan((right - left) / 2), 0.01)
    short, long = footprint_m or (width, width)
    thickness = min(max(short * long / width, short), long)
    range_m += thickness / 2
    centre = (
        range_m * math.sin(bearing),
        surface_m * (top + bottom) / 2,
        range_m * math.cos(bearing),
    )
    return Box3D(centre, (width, max(surface_m * (bottom - top), 0.01), thickness), bearing)
