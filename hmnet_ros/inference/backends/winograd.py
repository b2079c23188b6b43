"""Winograd's 3x3 convolution, which needs a quarter to a fifth of the multiplications.

Each tile and each kernel is transformed, the transforms are multiplied point by point and summed
over the channels, and the sums are transformed back.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import torch
from numba import config, int64, prange, set_num_threads, uint64
from torch import Tensor

from hmnet_ros.common.jit import kernel, parallel_kernel
from hmnet_ros.inference.backends.winograd_lines import Floats, back, forth, kernel_matrix

Operator = Callable[[Tensor], Tensor]

_BAND_BYTES = 12 << 20
"""A large map is done in bands, so that their transforms stay in cache."""


@kernel
def _copy(source: Floats, start: int, out: Floats, at: int, count: int) -> None:
    for i in range(count):
        out[uint64(at + i)] = source[uint64(start + i)]


@kernel
def _transform_tile(size: int, x: Floats, top: int, left: int, out: Floats) -> None:
    (rows, columns, channels), side = x.shape, size + 2
    line, half = side * channels, np.empty_like(out)
    source: Floats = x.reshape(-1)
    start, step = (top * columns + left) * channels, columns * channels
    if min(top, left) < 0 or top + side > rows or left + side > columns:
        padded = np.zeros_like(out)
        first, last = max(0, -left) * channels, min(side, columns - left) * channels
        for row in range(max(0, -top), min(side, rows - top)):
            _copy(source, start + row * step + first, padded, row * line + first, last - first)
        source, start, step = padded, 0, line
    forth(size, source, start, step, half, 0, line)
    for row in range(side):
        forth(size, half, row * line, channels, out, row * line, channels)


@parallel_kernel
def _transform(size: int, x: Floats, top: int, out: Floats) -> None:
    """``out`` is (tiles down, tiles across, points * channels), from row ``top`` of ``x`` on."""
    down, across, _ = out.shape
    for tile in prange(down * across):
        i, j = divmod(int64(tile), across)
        _transform_tile(size, x, top + i * size - 1, j * size - 1, out[i, j])


@parallel_kernel
def _restore(size: int, sums: Floats, top: int, out: Floats) -> None:
    (down, across, _), (rows, columns, channels) = sums.shape, out.shape
    line, flat = (size + 2) * channels, out.reshape(-1)
    for tile in prange(down * across):
        i, j = divmod(int64(tile), across)
        half, inside = np.empty(size * line, np.float32), min(size, columns - j * size)
        back(size, sums[i, j], 0, half, 0, line)
        for row in range(min(size, rows - top - i * size)):
            at = ((top + i * size + row) * columns + j * size) * channels
            if inside == size:
                back(size, half, row * line, flat, at, channels)
            else:  # the tile overhangs the map
                cells = np.empty(size * channels, np.float32)
                back(size, half, row * line, cells, 0, channels)
                _copy(cells, 0, flat, at, inside * channels)


class Winograd:
    """One layer with stride 1 and padding 1, from and to (rows, columns, channels).

    Args:
        weight: (outputs, inputs, 3, 3)
        bias: (outputs,), or None.
        size: Of a tile, 4 or 6. The larger saves more, but has larger weights.
        grouped: Makes a 1x1 convolution from its weight, its bias and its number of groups.
    """

    def __init__(
        self,
        weight: Tensor,
        bias: Tensor | None,
        size: int,
        grouped: Callable[[Tensor, Tensor | None, int], Operator],
    ) -> None:
        (self._outputs, inputs), self._size, points = weight.shape[:2], size, (size + 2) ** 2
        spread = torch.from_numpy(np.kron(kernel_matrix(size), kernel_matrix(size))).float()
        kernels = (spread @ weight.reshape(-1, 9).T).reshape(-1, inputs, 1, 1)
        if bias is not None:  # the point (1, 1) counts once towards every cell of a tile
            bias = torch.outer(torch.eye(points)[size + 3], bias).flatten()
        self._multiply = grouped(kernels, bias, points)

    def __call__(self, x: Tensor) -> Tensor:
        (rows, columns, channels), size = x.shape, self._size
        down, across, length = -(-rows // size), -(-columns // size), (size + 2) ** 2 * channels
        bands = -(-down * across * length * 4 // _BAND_BYTES)
        band = -(-down // bands)
        cells, out = x.contiguous().numpy(), torch.empty(rows, columns, self._outputs)
        # OpenMP would rebuild its team whenever torch and numba asked for different sizes.
        set_num_threads(min(torch.get_num_threads(), config.NUMBA_NUM_THREADS))
        for first in range(0, down, band):
            tiles = torch.empty(min(band, down - first), across, length)
            _transform(size, cells, first * size, tiles.numpy())
            _restore(size, self._multiply(tiles).contiguous().numpy(), first * size, out.numpy())
        return out
