"""A small rasteriser for textured quadrilaterals, with four samples a pixel.

A ray (x, y, 1) meets a face where it lies inside the planes through the camera and the face's
edges, and inverse depth is linear in x and y. Neither needs the face to be clipped.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hmnet_ros.common.jit import kernel
from hmnet_ros.simulation.world.patterns import SIDE
from hmnet_ros.simulation.world.textures import MIP_SIDES, MIP_STARTS

Array = NDArray[Any]
Vec = tuple[float, float, float]

# A rotated grid, so that level and upright edges both move in quarters of a pixel.
_SAMPLES = np.array([[0.375, 0.125], [0.875, 0.375], [0.125, 0.625], [0.625, 0.875]])
_DEPTH, _U, _V, _EDGES = 0, 1, 2, 3  # rows of a face's linear forms a*x + b*y + c, in pixels
_NEAR = 0.05


@kernel
def _cross(a: Vec, b: Vec) -> Vec:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@kernel
def _dot(a: Vec, b: Vec) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@kernel
def _minus(a: Vec, b: Vec) -> Vec:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@kernel
def _store(form: Array, plane: Vec, scale: float, intrinsics: Vec) -> None:
    focal, cx, cy = intrinsics
    a, b = plane[0] * scale / focal, plane[1] * scale / focal
    form[0], form[1], form[2] = a, b, plane[2] * scale - a * cx - b * cy


@kernel
def _set_up(q: Array, forms: Array, intrinsics: Vec, width: int, height: int) -> tuple[int, int]:
    """Fill in one face's linear forms, and return the rows that it may touch."""
    focal, cx, cy = intrinsics
    left, top, right, bottom, in_front = 1e9, 1e9, -1e9, -1e9, 0
    for i in range(4):
        in_front += q[i, 2] > _NEAR
        x, y = q[i, 0] / q[i, 2] * focal + cx, q[i, 1] / q[i, 2] * focal + cy
        left, top, right, bottom = min(left, x), min(top, y), max(right, x), max(bottom, y)
    if in_front == 0 or (
        in_front == 4 and (right < 0 or left > width or bottom < 0 or top > height)
    ):
        return 0, 0
    p = (
        (q[0, 0], q[0, 1], q[0, 2]),
        (q[1, 0], q[1, 1], q[1, 2]),
        (q[2, 0], q[2, 1], q[2, 2]),
        (q[3, 0], q[3, 1], q[3, 2]),
    )
    normal = _cross(_minus(p[2], p[0]), _minus(p[3], p[1]))
    distance = _dot(normal, p[0])
    along, down = _minus(p[1], p[0]), _minus(p[3], p[0])
    volume = _dot(_cross(along, down), p[0])
    if abs(distance) < 1e-9 or abs(volume) < 1e-9:
        return 0, 0
    _store(forms[_DEPTH], normal, 1 / distance, intrinsics)
    _store(forms[_U], _cross(down, p[0]), 1 / volume, intrinsics)  # u and v, each over depth
    _store(forms[_V], _cross(p[0], along), 1 / volume, intrinsics)
    for i in range(4):
        _store(forms[_EDGES + i], _cross(p[i], p[(i + 1) % 4]), np.sign(distance), intrinsics)
    if in_front < 4:
        return 0, height
    return int(max(top, 0.0)), int(min(bottom + 1, height))


@kernel
def _at(forms: Array, face: int, row: int, x: float, y: float) -> float:
    return float(forms[face, row, 0] * x + forms[face, row, 1] * y + forms[face, row, 2])


@kernel
def _span(forms: Array, face: int, y: float, offset: float, width: int) -> tuple[int, int]:
    """The pixels of a row whose sample lies inside the face."""
    start, stop = 0.0, float(width)
    for edge in range(_EDGES, _EDGES + 4):
        slope, value = forms[face, edge, 0], _at(forms, face, edge, offset, y)
        if slope > 1e-14:
            start = max(start, -value / slope)
        elif slope < -1e-14:
            stop = min(stop, -value / slope)
        elif value < 0:
            return 0, 0
    return int(np.ceil(min(start, width))), int(np.ceil(max(stop, 0.0)))


@kernel
def rasterise(
    corners: Array,
    paint: Array,
    owner: Array,
    atlas: Array,
    intrinsics: Vec,
    width: int,
    height: int,
) -> tuple[Array, Array, Array, Array]:
    """Find the nearest face at each sample. An owner's faces must be consecutive; 0 is nobody.

    Returns:
        Face (-1 for none) and inverse depth, both (4, height, width); the faces' linear forms; and
        the pixels that each owner would cover if nothing hid it.
    """
    nearest = np.full((4, height, width), -1, np.int32)
    nearness = np.zeros((4, height, width), np.float32)
    forms = np.empty((len(corners), _EDGES + 4, 3))
    covered, last_owner = np.zeros(owner.max() + 1, np.int64), np.zeros((height, width), np.int32)
    for face in range(len(corners)):
        top, bottom = _set_up(corners[face], forms[face], intrinsics, width, height)
        mask, slope, who = int(paint[face, 3]), np.float32(forms[face, _DEPTH, 0]), owner[face]
        for sample in range(4):
            dx, dy = _SAMPLES[sample, 0], _SAMPLES[sample, 1]
            counts = sample == 0 and who > 0
            for row in range(top, bottom):
                start, stop = _span(forms, face, row + dy, dx, width)
                first = np.float32(_at(forms, face, _DEPTH, dx, row + dy))
                for signed in range(start, stop):
                    column = np.uint32(signed)
                    w = first + slope * np.float32(column)
                    wins = w > nearness[sample, row, column]
                    if mask >= 0 and (wins or counts):
                        u = int(_at(forms, face, _U, signed + dx, row + dy) / w * SIDE)
                        v = int(_at(forms, face, _V, signed + dx, row + dy) / w * SIDE)
                        if atlas[mask, (v & SIDE - 1) * SIDE + (u & SIDE - 1)] < 128:
                            continue
                    if wins:
                        nearness[sample, row, column], nearest[sample, row, column] = w, face
                    if counts and last_owner[row, column] != who:
                        last_owner[row, column] = who
                        covered[who] += 1
    return nearest, nearness, forms, covered


@kernel
def _bilinear(atlas: Array, texture: int, level: int, u: float, v: float) -> float:
    side, start = MIP_SIDES[level], MIP_STARTS[level]
    x, y = u * side - 0.5, v * side - 0.5
    x0, y0 = int(np.floor(x)), int(np.floor(y))
    fx, fy, wrap = x - x0, y - y0, side - 1
    upper, lower = start + (y0 & wrap) * side, start + (y0 + 1 & wrap) * side
    left, right = x0 & wrap, x0 + 1 & wrap
    above = (
        atlas[texture, np.uint32(upper + left)] * (1 - fx)
        + atlas[texture, np.uint32(upper + right)] * fx
    )
    below = (
        atlas[texture, np.uint32(lower + left)] * (1 - fx)
        + atlas[texture, np.uint32(lower + right)] * fx
    )
    return float(above + (below - above) * fy)


@kernel
def shade(nearest: Array, forms: Array, paint: Array, atlas: Array, sky: float) -> Array:
    """Linear brightness, with trilinear textures. Each face in a pixel is shaded once."""
    _, height, width = nearest.shape
    image = np.empty((height, width), np.float32)
    for row in range(height):
        for column in range(width):
            total, value, previous = 0.0, sky, -1
            for sample in range(4):
                face = nearest[sample, row, column]
                if face != previous:
                    previous, value = face, sky if face < 0 else paint[face, 0]
                    if face >= 0 and paint[face, 2] >= 0:
                        x, y = column + 0.5, row + 0.5
                        depth = 1 / max(_at(forms, face, _DEPTH, x, y), 1e-4)
                        u = _at(forms, face, _U, x, y) * depth
                        v = _at(forms, face, _V, x, y) * depth
                        reach = 0.0  # texels a pixel, as the mean over the two image axes
                        for axis in range(2):
                            slope = forms[face, _DEPTH, axis]
                            du = abs(forms[face, _U, axis] - u * slope) * paint[face, 4]
                            dv = abs(forms[face, _V, axis] - v * slope) * paint[face, 5]
                            reach += max(du, dv) * depth * (SIDE / 2)
                        level = 0
                        while reach >= 2 and level < len(MIP_SIDES) - 2:
                            level, reach = level + 1, reach / 2
                        u = u * paint[face, 4] + paint[face, 6]
                        v = v * paint[face, 5] + paint[face, 6]
                        texture = int(paint[face, 2])
                        grey = _bilinear(atlas, texture, level, u, v)
                        if reach > 1:
                            grey += (_bilinear(atlas, texture, level + 1, u, v) - grey) * min(
                                reach - 1, 1.0
                            )
                        value += (paint[face, 1] - value) * (
                            grey / 255
                        ) ** 2  # textures are gamma-coded
                total += value
            image[row, column] = total / 4
    return image
