"""ESCA's gated attention as compiled loops over the events, for the CPU, with its gradient."""

from __future__ import annotations

from typing import cast

import numpy as np
from numpy.typing import NDArray

from hmnet_ros.common.jit import kernel
from hmnet_ros.inference.backends.head_vectors import add_value, dot_key

Floats = NDArray[np.float32]
Indices = NDArray[np.int32]
Table = tuple[Floats, Floats, Floats, Floats]
HeadShape = tuple[tuple[int, ...], ...]
"""Heads by head width. A tuple's length is part of its type, so the short loops get unrolled."""

_SERIES = tuple(np.float32(1 / factorial) for factorial in (120, 24, 6, 2, 1, 1))


@kernel
def _exponentiate(x: Floats) -> None:
    """In place, for x up to 0, to within 2e-7. Unlike the C library's, it vectorises."""
    bits = np.empty(len(x), np.int32)
    for i in range(len(x)):
        twos = max(x[i] * np.float32(1.442695041), np.float32(-100))
        whole = np.floor(twos + np.float32(0.5))
        rest, series = (twos - whole) * np.float32(0.6931471806), np.float32(1 / 720)
        for coefficient in _SERIES:
            series = series * rest + coefficient
        x[i], bits[i] = series, (np.int32(whole) + 127) << 23
    x *= bits.view(np.float32)


@kernel
def _attend(
    q: Floats, gate: Floats, table: Table, cell: Indices, kind: Indices, head_shape: HeadShape
) -> tuple[Floats, Floats, Floats]:
    """Returns what the cells read, (cells, channels), and by head each event's weight and each
    cell's total of weights.
    """
    place, time, scale, bias = table
    heads, head, width = len(head_shape), head_shape[0], len(head_shape[0])
    channels, places, sharpness = heads * width, np.uint32(len(place)), np.float32(width**-0.5)
    weights, parts = np.empty((len(cell), heads), np.float32), (place, time, bias)
    peak = np.empty((len(q), heads), np.float32)
    for each in range(len(q)):
        for h in range(heads):
            peak[each, h] = gate[h]
    for i in range(len(cell)):
        c, k = np.uint32(cell[i]), np.uint32(kind[i])
        t, p = np.intp(k // places) * 2 * channels, np.intp(k % places) * 2 * channels
        for h in range(heads):
            at = h * width
            score = dot_key(head, q, c * channels + at, parts, (p + at, t + at, at), scale[k])
            weights[i, h] = score * sharpness
            peak[c, h] = max(peak[c, h], score * sharpness)
    for i in range(len(cell)):
        for h in range(heads):
            weights[i, h] -= peak[np.uint32(cell[i]), h]
    total, out = gate - peak, np.zeros_like(q)
    _exponentiate(weights.reshape(-1))
    _exponentiate(total.reshape(-1))
    for i in range(len(cell)):
        c, k = np.uint32(cell[i]), np.uint32(kind[i])
        t, p = np.intp(k // places) * 2 * channels, np.intp(k % places) * 2 * channels
        for h in range(heads):
            at, weight = channels + h * width, weights[i, h]
            offsets = p + at, t + at, at
            add_value(head, out, c * channels + h * width, parts, offsets, scale[k], weight)
            total[c, h] += weight
    for each in range(len(q)):
        for h in range(heads):
            for j in range(width):
                out[each, h * width + j] /= total[each, h]
    return out, weights, total


@kernel
def _gradients(
    d_out: Floats,
    out: Floats,
    shares: Floats,
    q: Floats,
    table: Table,
    cell: Indices,
    kind: Indices,
    head_shape: HeadShape,
) -> tuple[Floats, Floats, Floats, Floats, Floats, Floats]:
    """With respect to the queries, the gate and the four parts of the table."""
    place, time, scale, bias = table
    heads, width = len(head_shape), len(head_shape[0])
    channels, places, sharpness = heads * width, np.uint32(len(place)), np.float32(width**-0.5)
    d_q, d_gate = np.zeros_like(q), np.zeros(heads, np.float32)
    d_place, d_time = np.zeros_like(place), np.zeros_like(time)
    d_scale, d_bias = np.zeros_like(scale), np.zeros_like(bias)
    kv, d_kv = np.empty(2 * channels, np.float32), np.empty(2 * channels, np.float32)
    for i in range(len(cell)):
        c, k = np.uint32(cell[i]), np.uint32(kind[i])
        t, p, s = k // places, k % places, scale[k]
        for j in range(2 * channels):
            kv[j] = (place[p, j] + time[t, j]) * s + bias[j]
        for h in range(heads):
            share, d_score = shares[i, h], np.float32(0)
            for j in range(width):
                u = h * width + j
                d_score += d_out[c, u] * (kv[channels + u] - out[c, u])
            d_gate[h] -= share * d_score  # shifting all scores and the gate changes nothing
            for j in range(width):
                d_kv[h * width + j] = d_score * share * sharpness
                d_kv[channels + h * width + j] = share
        for j in range(channels):
            d_q[c, j] += d_kv[j] * kv[j]
            d_kv[j] *= q[c, j]
            d_kv[channels + j] *= d_out[c, j]
        d_s = np.float32(0)
        for j in range(2 * channels):
            d_s += d_kv[j] * (place[p, j] + time[t, j])
            d_place[p, j] += d_kv[j] * s
            d_time[t, j] += d_kv[j] * s
            d_bias[j] += d_kv[j]
        d_scale[k] += d_s
    return d_q, d_gate, d_place, d_time, d_scale, d_bias


def attend(q: Floats, gate: Floats, table: Table, cell: Indices, kind: Indices) -> list[Floats]:
    """From queries of (cells, heads, head width) to what cells read, and the softmax's terms."""
    flat, *parts = map(np.ascontiguousarray, (q.reshape(len(q), -1), *table))
    read, *terms = _attend(flat, gate, cast(Table, tuple(parts)), cell, kind, _head_shape(q))
    return [read.reshape(q.shape), *terms]


def gradients(
    d_read: Floats, results: list[Floats], q: Floats, table: Table, cell: Indices, kind: Indices
) -> list[Floats]:
    """Of :func:`attend`, which gave ``results``."""
    read, weights, total = results
    d_read, read, flat = (x.reshape(len(q), -1) for x in (d_read, read, q))
    shares, rest = weights / total[cell], (table, cell, kind)
    d_q, *others = _gradients(d_read, read, shares, flat, *rest, _head_shape(q))
    return [d_q.reshape(q.shape), *others]


def _head_shape(q: Floats) -> HeadShape:
    return ((0,) * q.shape[2],) * q.shape[1]
