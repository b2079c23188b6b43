"""Window-based multi-head cross-attention (W-MCA), by which the memories talk to each other."""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from hmnet_ros.models.hmnet.layers import linear

WINDOW = 7


class WindowAttention(nn.Module):
    """Queries from one map, keys and values from another, inside fixed 7x7 windows.

    Grids are padded with zeros to whole windows. The published weights were trained without a
    mask, so padded cells take attention like any other.
    """

    pairs: Tensor

    def __init__(self, channels: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.norm_queries = nn.LayerNorm(channels)
        self.norm_source = nn.LayerNorm(channels)
        self.q = linear(channels, channels)
        self.kv = linear(channels, 2 * channels)
        self.proj = linear(channels, channels)

        # No skip connection passes this attention. Starting with each cell looking mostly at its
        # own place keeps locations from being averaged away early in training.
        offsets = torch.arange(1 - WINDOW, WINDOW)
        distance = torch.hypot(offsets[:, None].float(), offsets.float())
        self.position_bias = nn.Parameter(-4 * distance[..., None].repeat(1, 1, self.heads))

        cells = torch.cartesian_prod(torch.arange(WINDOW), torch.arange(WINDOW))
        key_minus_query = cells[None] - cells[:, None] + WINDOW - 1
        pairs = key_minus_query[..., 0] * (2 * WINDOW - 1) + key_minus_query[..., 1]
        self.register_buffer("pairs", pairs, persistent=False)

    def forward(self, queries: Tensor, source: Tensor) -> Tensor:
        batch, rows, columns, channels = queries.shape
        batch, channels = int(batch), int(channels)  # only the grid may differ in an ONNX graph
        down, across = -(-rows // WINDOW), -(-columns // WINDOW)

        def windows(x: Tensor) -> Tensor:
            x = F.pad(x, (0, 0, 0, across * WINDOW - columns, 0, down * WINDOW - rows))
            x = x.reshape(batch * down, WINDOW, across, WINDOW * channels).transpose(1, 2)
            return x.reshape(-1, WINDOW**2, channels)

        def heads(x: Tensor) -> Tensor:  # (windows, heads, cells, head width)
            return x.reshape(-1, WINDOW**2, self.heads, channels // self.heads).transpose(1, 2)

        q = heads(self.q(windows(self.norm_queries(queries))))
        k, v = map(heads, self.kv(windows(self.norm_source(source))).split(channels, dim=-1))
        bias = self.position_bias.flatten(0, 1)[self.pairs].permute(2, 0, 1)
        scores = q @ k.transpose(2, 3) * (channels // self.heads) ** -0.5 + bias
        x = (scores.softmax(-1) @ v).transpose(1, 2)
        x = x.reshape(batch * down, across, WINDOW, WINDOW * channels).transpose(1, 2)
        x = x.reshape(batch, down * WINDOW, across * WINDOW, channels)
        return self.proj(x[:, :rows, :columns])
