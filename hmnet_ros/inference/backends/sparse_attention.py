"""ESCA's gated attention as compiled loops over the events, for the CPU, with its gradient."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hmnet_ros.common.jit import kernel

Floats = NDArray[np.float32]
Indices = NDArray[np.int32]
Table = tuple[Floats, Floats, Floats, Floats]
HeadShape = tuple[tuple[int, ...], ...]
"""Heads by head width. A tuple's length is part of its type, so the short loops get unrolled."""


@kernel
def _attend(
    q: Floats, gate: Floats, table: Table, cell: Indices, kind: Indices, head_shape: HeadShape
) -> tuple[Floats, Floats]:
    """Returns what the cells read, (cells, channels), and each event's share of it by head."""
    place, time, scale, bias = table
    heads, width = len(head_shape), len(head_shape[0])
    channels, places, sharpness = heads * width, np.uint32(len(place)), np.float32(width**-0.5)
    shares, row = np.empty((len(cell), heads), np.float32), np.empty(channels, np.float32)
    peak, total = np.empty((len(q), heads), np.float32), np.ones((len(q), heads), np.float32)
    for each in range(len(q)):
        for h in range(heads):
            peak[each, h] = gate[h]
    for i in range(len(cell)):
        c, k = np.uint32(cell[i]), np.uint32(kind[i])
        t, p, s = k // places, k % places, scale[k]
        for h in range(heads):
            score = np.float32(0)
            for j in range(h * width, h * width + width):
                u = np.uint32(j)
                score += q[c, u] * ((place[p, u] + time[t, u]) * s + bias[u])
            shares[i, h] = score * sharpness
            peak[c, h] = max(peak[c, h], score * sharpness)
    for each in range(len(q)):
        for h in range(heads):
            if peak[each, h] > gate[h]:
                total[each, h] = np.exp(gate[h] - peak[each, h])
    for i in range(len(cell)):
        c = np.uint32(cell[i])
        for h in range(heads):
            shares[i, h] = np.exp(shares[i, h] - peak[c, h])
            total[c, h] += shares[i, h]
    out = np.zeros_like(q)
    for i in range(len(cell)):
        c, k = np.uint32(cell[i]), np.uint32(kind[i])
        t, p, s = k // places, k % places, scale[k]
        for h in range(heads):
            share = shares[i, h] / total[c, h]
            shares[i, h] = share
            for j in range(width):
                row[h * width + j] = share
        for j in range(channels):
            out[c, j] += row[j] * (
                (place[p, channels + j] + time[t, channels + j]) * s + bias[channels + j]
            )
    return out, shares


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


def attend(
    q: Floats, gate: Floats, table: Table, cell: Indices, kind: Indices
) -> tuple[Floats, Floats]:
    """From queries of (cells, heads, head width) to what the cells read, and the events' shares."""
    read, shares = _attend(q.reshape(len(q), -1), gate, table, cell, kind, _head_shape(q))
    return read.reshape(q.shape), shares


def gradients(d_read: Floats, read: Floats, shares: Floats, q: Floats, *rest: Any) -> list[Floats]:
    """Of :func:`attend`. ``rest`` are its table, cells and kinds."""
    d_read, read, flat = (x.reshape(len(q), -1) for x in (d_read, read, q))
    d_q, *others = _gradients(d_read, read, shares, flat, *rest, _head_shape(q))
    return [d_q.reshape(q.shape), *others]


def _head_shape(q: Floats) -> HeadShape:
    return ((0,) * q.shape[2],) * q.shape[1]
