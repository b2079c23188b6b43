"""Winograd's 3x3 convolution on tiles of 4x4 cells, which needs a quarter of the multiplications.

After Lavin and Gray, 2016: each tile and each kernel is transformed to 6x6 points, these are
multiplied and summed over the channels, and the sums are transformed back.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import torch
from numba import config, int64, prange, set_num_threads
from numba import uint64 as u  # signed indices may count from the end, which bars vectorising
from numpy.typing import NDArray
from torch import Tensor

from hmnet_ros.jit import kernel, parallel_kernel

Floats = NDArray[np.float32]
Operator = Callable[[Tensor], Tensor]

_TILE, _SIDE = 4, 6
_BAND_BYTES = 7 << 20
"""A large map is done in bands, so that their transforms stay in cache."""
_POINTS = (0, 1, -1, 2, -2)
_SCALES = np.array([[1 / 4], [-1 / 6], [-1 / 6], [1 / 24], [1 / 24]])
_G = np.vstack([np.vander(_POINTS, 3, increasing=True) * _SCALES, [0, 0, 1]])
_SPREAD = torch.from_numpy(np.kron(_G, _G)).float()
_2, _4, _5, _8 = np.array([2, 4, 5, 8], np.float32)


@kernel
def _forth(x: Floats, start: int, step: int, out: Floats, at: int, n: int) -> None:
    """B transposed: from six runs of ``n`` values, ``step`` apart, to six in a row."""
    for i in range(n):
        a, b, c = x[u(start + i)], x[u(start + step + i)], x[u(start + 2 * step + i)]
        d, e, f = x[u(start + 3 * step + i)], x[u(start + 4 * step + i)], x[u(start + 5 * step + i)]
        out[u(at + i)] = _4 * a - _5 * c + e
        out[u(at + n + i)] = e - _4 * c + (d - _4 * b)
        out[u(at + 2 * n + i)] = e - _4 * c - (d - _4 * b)
        out[u(at + 3 * n + i)] = e - c + _2 * (d - b)
        out[u(at + 4 * n + i)] = e - c - _2 * (d - b)
        out[u(at + 5 * n + i)] = _4 * b - _5 * d + f


@kernel
def _back(x: Floats, start: int, out: Floats, at: int, n: int) -> None:
    """A transposed: from six adjacent runs of ``n`` values to four."""
    for i in range(n):
        a, b, c = x[u(start + i)], x[u(start + n + i)], x[u(start + 2 * n + i)]
        d, e, f = x[u(start + 3 * n + i)], x[u(start + 4 * n + i)], x[u(start + 5 * n + i)]
        out[u(at + i)] = a + (b + c) + (d + e)
        out[u(at + n + i)] = b - c + _2 * (d - e)
        out[u(at + 2 * n + i)] = b + c + _4 * (d + e)
        out[u(at + 3 * n + i)] = b - c + _8 * (d - e) + f


@kernel
def _transform_tile(x: Floats, top: int, left: int, out: Floats) -> None:
    rows, columns, channels = x.shape
    line, half = _SIDE * channels, np.empty_like(out)
    source: Floats = x.reshape(-1)
    start, step = (top * columns + left) * channels, columns * channels
    if min(top, left) < 0 or top + _SIDE > rows or left + _SIDE > columns:
        padded = np.zeros_like(out)
        first, last = max(0, -left) * channels, min(_SIDE, columns - left) * channels
        for row in range(max(0, -top), min(_SIDE, rows - top)):
            for i in range(first, last):
                padded[u(row * line + i)] = source[u(start + row * step + i)]
        source, start, step = padded, 0, line
    _forth(source, start, step, half, 0, line)
    for row in range(_SIDE):
        _forth(half, row * line, channels, out, row * line, channels)


@parallel_kernel
def _transform(x: Floats, top: int, out: Floats) -> None:
    """``out`` is (tiles down, tiles across, points * channels), from row ``top`` of ``x`` on."""
    down, across, _ = out.shape
    for tile in prange(down * across):
        i, j = divmod(int64(tile), across)
        _transform_tile(x, top + i * _TILE - 1, j * _TILE - 1, out[i, j])


@parallel_kernel
def _restore(sums: Floats, top: int, out: Floats) -> None:
    (down, across, _), (rows, columns, channels) = sums.shape, out.shape
    line, flat = _SIDE * channels, out.reshape(-1)
    for tile in prange(down * across):
        i, j = divmod(int64(tile), across)
        half, inside = np.empty(_TILE * line, np.float32), min(_TILE, columns - j * _TILE)
        _back(sums[i, j], 0, half, 0, line)
        for row in range(min(_TILE, rows - top - i * _TILE)):
            at = ((top + i * _TILE + row) * columns + j * _TILE) * channels
            if inside == _TILE:
                _back(half, row * line, flat, at, channels)
            else:  # the tile overhangs the map
                cells = np.empty(_TILE * channels, np.float32)
                _back(half, row * line, cells, 0, channels)
                for k in range(inside * channels):
                    flat[u(at + k)] = cells[k]


class Winograd:
    """One layer with stride 1 and padding 1, from and to (rows, columns, channels).

    Args:
        weight: (outputs, inputs, 3, 3)
        bias: (outputs,), or None.
        grouped: Makes a 1x1 convolution from its weight, its bias and its number of groups.
    """

    def __init__(
        self,
        weight: Tensor,
        bias: Tensor | None,
        grouped: Callable[[Tensor, Tensor | None, int], Operator],
    ) -> None:
        self._outputs, inputs = weight.shape[:2]
        kernels = (_SPREAD @ weight.reshape(-1, 9).T).reshape(-1, inputs, 1, 1)
        if bias is not None:  # the point (1, 1) counts once towards every cell of a tile
            bias = torch.outer(torch.eye(_SIDE**2)[_SIDE + 1], bias).flatten()
        self._multiply = grouped(kernels, bias, _SIDE**2)

    def __call__(self, x: Tensor) -> Tensor:
        rows, columns, channels = x.shape
        down, across, length = -(-rows // _TILE), -(-columns // _TILE), _SIDE**2 * channels
        bands = -(-down * across * length * 4 // _BAND_BYTES)
        band = -(-down // bands)
        cells, out = x.contiguous().numpy(), torch.empty(rows, columns, self._outputs)
        # OpenMP would rebuild its team whenever torch and numba asked for different sizes.
        set_num_threads(min(torch.get_num_threads(), config.NUMBA_NUM_THREADS))
        for first in range(0, down, band):
            tiles = torch.empty(min(band, down - first), across, length)
            _transform(cells, first * _TILE, tiles.numpy())
            _restore(self._multiply(tiles).contiguous().numpy(), first * _TILE, out.numpy())
        return out
