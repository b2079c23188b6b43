"""Optical flow between event surfaces, by Lucas and Kanade's method, and its sum over time.

A field is (rows, columns, 4) on the frame detail's grid: x and y in pixels as measured near a cell,
and then as measured over a wide neighbourhood. The first follows single objects. The second is
steadier.
"""

from __future__ import annotations

import cv2
import numpy as np
from numpy.typing import NDArray

from hmnet_ros.common.jit import kernel
from hmnet_ros.models.hmnet.architecture import DETAIL_STRIDE
from hmnet_ros.models.hmnet.inputs.snapshot import Surface

Floats = NDArray[np.float32]

_SIDE = DETAIL_STRIDE // 2
"""Of a cell, in a surface's pixels."""
GAUSSIANS = {"smooth": (7, 1.4), "near": (7, 1.3), "wide": (17, 4.0)}
"""The taps and the standard deviation of each."""
_SMOOTH, _NEAR, _WIDE = (cv2.getGaussianKernel(*sizes, cv2.CV_32F) for sizes in GAUSSIANS.values())
NEAR_PRIOR_SHARE = 0.04
WIDE_PRIOR, NEAR_PRIOR = 2e-4, 4e-4
"""Where gradients are weaker than these, wide flow tends to none, and near flow to the wide."""


def smoothed(surface: Surface) -> Floats:
    """The picture that moves with the scene, in whole cells and with a rim of one pixel."""
    return np.asarray(cv2.sepFilter2D(_compressed(surface), -1, _SMOOTH, _SMOOTH), np.float32)


def measure_flow(before: Floats, after: Floats) -> Floats:
    """How far things moved between two :func:`smoothed` surfaces."""
    moments = _moments(before, after)
    near, wide = (
        np.asarray(cv2.sepFilter2D(moments, -1, k, k), np.float32) for k in (_NEAR, _WIDE)
    )
    return _solve(near, wide)


@kernel
def _compressed(surface: Surface) -> Floats:
    rows, columns, _ = surface.shape
    out = np.zeros((rows + -rows % _SIDE + 2, columns + -columns % _SIDE + 2), np.float32)
    for y in range(rows):
        line, source = out[y + 1, 1:], surface[y].ravel()
        for x in range(columns):
            value = source[3 * x + 1]
            line[x] = value / np.sqrt(abs(value) + np.float32(1))
    return out


@kernel
def _moments(before: Floats, after: Floats) -> Floats:
    """Each cell's sums of xx, xy, yy, xt and yt, the products of the derivatives."""
    rows, width = (len(after) - 2) // _SIDE, after.shape[1] - 2
    out, sums = np.zeros((rows, width // _SIDE, 5), np.float32), np.empty((5, width), np.float32)
    both, eighth = before + after, np.float32(1 / 8)
    dx, dy, dt = np.empty(width, np.float32), np.empty(width, np.float32), np.empty_like(sums[0])
    for row in range(rows):
        sums[:] = 0
        for y in range(row * _SIDE + 1, row * _SIDE + _SIDE + 1):
            for x in range(width):
                dx[x] = (both[y, x + 2] - both[y, x]) * eighth
            for x in range(width):
                dy[x] = (both[y + 1, x + 1] - both[y - 1, x + 1]) * eighth
            for x in range(width):
                dt[x] = after[y, x + 1] - before[y, x + 1]
            for i, (a, b) in enumerate(((dx, dx), (dx, dy), (dy, dy), (dx, dt), (dy, dt))):
                total = sums[i]
                for x in range(width):
                    total[x] += a[x] * b[x]
        for i in range(5):
            for column in range(width // _SIDE):
                x = column * _SIDE
                out[row, column, i] = sums[i, x] + sums[i, x + 1] + sums[i, x + 2] + sums[i, x + 3]
    return out


@kernel
def _least_squares(m: Floats, prior: float, u: float, v: float) -> tuple[float, float]:
    xx, xy, yy, xt, yt = m[0] + prior, m[1], m[2] + prior, prior * u - m[3], prior * v - m[4]
    determinant = xx * yy - xy * xy
    return (yy * xt - xy * yt) / determinant, (xx * yt - xy * xt) / determinant


@kernel
def _solve(near: Floats, wide: Floats) -> Floats:
    flow = np.empty((*near.shape[:2], 4), np.float32)
    for y, x in np.ndindex(near.shape[:2]):
        u, v = _least_squares(wide[y, x], WIDE_PRIOR, 0.0, 0.0)
        # In proportion too, or an edge that shows only its normal motion would slide along itself.
        prior = NEAR_PRIOR + NEAR_PRIOR_SHARE * (near[y, x, 0] + near[y, x, 2])
        flow[y, x, 0], flow[y, x, 1] = _least_squares(near[y, x], prior, u, v)
        flow[y, x, 2], flow[y, x, 3] = u, v
    return flow


@kernel
def advect(displacement: Floats, flow: Floats) -> Floats:
    """How far what is now in each cell has come, given that of one step before."""
    rows, columns, _ = flow.shape
    out = np.empty_like(flow)
    for y, x in np.ndindex((rows, columns)):
        from_x = min(max(x - flow[y, x, 0] / DETAIL_STRIDE, 0.0), columns - 1.0)
        from_y = min(max(y - flow[y, x, 1] / DETAIL_STRIDE, 0.0), rows - 1.0)
        left, top = np.uint32(from_x), np.uint32(from_y)
        right, bottom = (
            np.uint32(min(int(left) + 1, columns - 1)),
            np.uint32(min(int(top) + 1, rows - 1)),
        )
        across, down = np.float32(from_x - left), np.float32(from_y - top)
        for i in range(4):
            upper, lower = displacement[top, left, i], displacement[bottom, left, i]
            upper += (displacement[top, right, i] - upper) * across
            lower += (displacement[bottom, right, i] - lower) * across
            out[y, x, i] = upper + (lower - upper) * down + flow[y, x, i]
    return out


@kernel
def origins(displacement: Floats) -> tuple[NDArray[np.int64], Floats]:
    """The flat index of the cell that each cell's content came from, and its motion, in cells.

    The motion is what that whole step leaves of the displacement, the displacement itself, and how
    the wide one differs from it, each as x and y.
    """
    rows, columns, _ = displacement.shape
    source, motion = np.empty((rows, columns), np.int64), np.empty((rows, columns, 6), np.float32)
    for y, x in np.ndindex((rows, columns)):
        for i in range(2):
            near, wide = displacement[y, x, i], displacement[y, x, 2 + i]
            motion[y, x, 2 + i] = near / DETAIL_STRIDE
            motion[y, x, 4 + i] = (wide - near) / DETAIL_STRIDE
        from_x = min(max(int(x - motion[y, x, 2] + 0.5), 0), columns - 1)
        from_y = min(max(int(y - motion[y, x, 3] + 0.5), 0), rows - 1)
        source[y, x] = from_y * columns + from_x
        motion[y, x, 0], motion[y, x, 1] = (
            motion[y, x, 2] + from_x - x,
            motion[y, x, 3] + from_y - y,
        )
    return source, motion
