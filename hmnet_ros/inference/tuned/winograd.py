"""Winograd's 3x3 convolution on tiles of 4x4 cells, which needs a quarter of the multiplications.

After Lavin and Gray, 2016: each tile and each kernel is transformed to 6x6 points, these are
multiplied and summed over the channels, and the sums are transformed back.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import torch
from numba import config, int64, prange, set_num_threads
from numba import uint64 as index  # signed indices may count from the end, which bars vectorising
from numpy.typing import NDArray
from torch import Tensor

from hmnet_ros.jit import kernel, parallel_kernel

Floats = NDArray[np.float32]
Operator = Callable[[Tensor], Tensor]

_TILE, _SIDE = 4, 6
_BAND_BYTES = 7 << 20
"""A large map is done in bands, so that their transforms stay in cache."""


def _evaluation(terms: int) -> NDArray[np.float64]:
    """From a polynomial's coefficients to its values at five points and at infinity."""
    return np.vstack([np.vander([0, 1, -1, 0.5, -2], terms, increasing=True), np.eye(terms)[-1]])


_FORTH = np.ascontiguousarray(np.linalg.inv(_evaluation(_SIDE)).T, np.float32)
_BACK = np.ascontiguousarray(_evaluation(_TILE).T, np.float32)
_SPREAD = torch.from_numpy(np.kron(_evaluation(3), _evaluation(3))).float()


@kernel
def _mix(by: Floats, source: Floats, start: int, step: int, out: Floats, at: int, n: int) -> None:
    """``n`` values of ``out`` become a weighted sum of six runs of ``source``, ``step`` apart."""
    for i in range(n):
        total = np.float32(0)
        for k in range(_SIDE):
            total += by[k] * source[index(start + k * step) + index(i)]
        out[index(at) + index(i)] = total


@kernel
def _transform_tile(x: Floats, top: int, left: int, scratch: Floats, out: Floats) -> None:
    rows, columns, channels = x.shape
    line, padded, half, flat = _SIDE * channels, scratch[0], scratch[1], x.reshape(-1)
    source, start, step = flat, (top * columns + left) * channels, columns * channels
    if min(top, left) < 0 or top + _SIDE > rows or left + _SIDE > columns:
        padded[:] = 0
        first, last = max(0, -left) * channels, min(_SIDE, columns - left) * channels
        for row in range(max(0, -top), min(_SIDE, rows - top)):
            for i in range(first, last):
                padded[index(row * line + i)] = flat[index(start + row * step + i)]
        source, start, step = padded, 0, line
    for i in range(_SIDE):
        _mix(_FORTH[i], source, start, step, half, 0, line)
        for j in range(_SIDE):
            _mix(_FORTH[j], half, 0, channels, out, i * line + j * channels, channels)


@parallel_kernel
def _transform(x: Floats, top: int, out: Floats) -> None:
    """``out`` is (tiles down, tiles across, points * channels), from row ``top`` of ``x`` on."""
    down, across, length = out.shape
    for tile in prange(down * across):
        i, j = divmod(int64(tile), across)
        scratch = np.empty((2, length), np.float32)
        _transform_tile(x, top + i * _TILE - 1, j * _TILE - 1, scratch, out[i, j])


@parallel_kernel
def _restore(sums: Floats, top: int, out: Floats) -> None:
    (down, across, _), (rows, columns, channels) = sums.shape, out.shape
    line, flat = _SIDE * channels, out.reshape(-1)
    for tile in prange(down * across):
        i, j = divmod(int64(tile), across)
        half = np.empty(line, np.float32)
        for a in range(min(_TILE, rows - top - i * _TILE)):
            _mix(_BACK[a], sums[i, j], 0, line, half, 0, line)
            for b in range(min(_TILE, columns - j * _TILE)):
                at = ((top + i * _TILE + a) * columns + j * _TILE + b) * channels
                _mix(_BACK[b], half, 0, channels, flat, at, channels)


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
