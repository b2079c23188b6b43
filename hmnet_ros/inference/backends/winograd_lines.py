"""Winograd's transforms along one line of a tile, for tiles of 4 and of 6 cells a side.

A line has two more points than cells, and each point is a run of ``n`` adjacent values. The
matrices are those of Lavin and Gray, 2016, for the points 0, 1, -1, 2, -2, 1/2, -1/2 and infinity.
"""

from __future__ import annotations

import numpy as np
from numba import float32 as real
from numba import uint64 as u  # signed indices may count from the end, which bars vectorising
from numpy.typing import NDArray

from hmnet_ros.common.jit import kernel

Floats = NDArray[np.float32]

_POINTS = (0, 1, -1, 2, -2, 0.5, -0.5)
_DIVISORS = {4: (4, -6, -6, 24, 24), 6: (1, -4.5, -4.5, 90, 90, 45 / 32, 45 / 32)}


def kernel_matrix(size: int) -> NDArray[np.float64]:
    """G: from a kernel's three weights to the points."""
    powers = np.vander(_POINTS[: size + 1], 3, increasing=True)
    return np.vstack([powers / np.array(_DIVISORS[size])[:, None], [0, 0, 1]])


@kernel
def forth(size: int, x: Floats, start: int, step: int, out: Floats, at: int, n: int) -> None:
    """B transposed: from cells that lie ``step`` apart, with their margin, to the points."""
    for i in range(n if size == 4 else 0):
        a, b, c = x[u(start + i)], x[u(start + step + i)], x[u(start + 2 * step + i)]
        d, e, f = x[u(start + 3 * step + i)], x[u(start + 4 * step + i)], x[u(start + 5 * step + i)]
        out[u(at + i)] = real(4) * a - real(5) * c + e
        even, odd = e - real(4) * c, d - real(4) * b
        out[u(at + n + i)], out[u(at + 2 * n + i)] = even + odd, even - odd
        even, odd = e - c, real(2) * (d - b)
        out[u(at + 3 * n + i)], out[u(at + 4 * n + i)] = even + odd, even - odd
        out[u(at + 5 * n + i)] = real(4) * b - real(5) * d + f
    for i in range(n if size == 6 else 0):
        a, b, c = x[u(start + i)], x[u(start + step + i)], x[u(start + 2 * step + i)]
        d, e, f = x[u(start + 3 * step + i)], x[u(start + 4 * step + i)], x[u(start + 5 * step + i)]
        g, h = x[u(start + 6 * step + i)], x[u(start + 7 * step + i)]
        out[u(at + i)] = a - g + real(5.25) * (e - c)
        even, odd = c + g - real(4.25) * e, b + f - real(4.25) * d
        out[u(at + n + i)], out[u(at + 2 * n + i)] = even + odd, even - odd
        even, odd = g + real(0.25) * c - real(1.25) * e, real(0.5) * b - real(2.5) * d + real(2) * f
        out[u(at + 3 * n + i)], out[u(at + 4 * n + i)] = even + odd, even - odd
        even, odd = g + real(4) * c - real(5) * e, real(2) * b - real(2.5) * d + real(0.5) * f
        out[u(at + 5 * n + i)], out[u(at + 6 * n + i)] = even + odd, even - odd
        out[u(at + 7 * n + i)] = h - b + real(5.25) * (d - f)


@kernel
def back(size: int, x: Floats, start: int, out: Floats, at: int, n: int) -> None:
    """A transposed: from the points to the cells."""
    for i in range(n if size == 4 else 0):
        a, b, c = x[u(start + i)], x[u(start + n + i)], x[u(start + 2 * n + i)]
        d, e, f = x[u(start + 3 * n + i)], x[u(start + 4 * n + i)], x[u(start + 5 * n + i)]
        out[u(at + i)] = a + (b + c) + (d + e)
        out[u(at + n + i)] = b - c + real(2) * (d - e)
        out[u(at + 2 * n + i)] = b + c + real(4) * (d + e)
        out[u(at + 3 * n + i)] = b - c + real(8) * (d - e) + f
    for i in range(n if size == 6 else 0):
        a, b, c = x[u(start + i)], x[u(start + n + i)], x[u(start + 2 * n + i)]
        d, e, f = x[u(start + 3 * n + i)], x[u(start + 4 * n + i)], x[u(start + 5 * n + i)]
        g, h = x[u(start + 6 * n + i)], x[u(start + 7 * n + i)]
        out[u(at + i)] = a + (b + c) + (d + e) + (f + g)
        out[u(at + n + i)] = b - c + real(2) * (d - e) + real(1 / 2) * (f - g)
        out[u(at + 2 * n + i)] = b + c + real(4) * (d + e) + real(1 / 4) * (f + g)
        out[u(at + 3 * n + i)] = b - c + real(8) * (d - e) + real(1 / 8) * (f - g)
        out[u(at + 4 * n + i)] = b + c + real(16) * (d + e) + real(1 / 16) * (f + g)
        out[u(at + 5 * n + i)] = b - c + real(32) * (d - e) + real(1 / 32) * (f - g) + h
