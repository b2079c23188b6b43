"""A run's metrics, as JSON lines and for TensorBoard."""

from __future__ import annotations

import json
import math
from functools import cached_property
from pathlib import Path

from tensorboardX import SummaryWriter


class MetricsLogger:
    """Holds metrics back until their checkpoint is saved, so that a resumed run repeats none."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._entries: list[tuple[int, dict[str, float]]] = []

    def add(self, iteration: int, metrics: dict[str, float]) -> None:
        self._entries.append((iteration, {k: v for k, v in metrics.items() if math.isfinite(v)}))

    def write(self) -> None:
        with (self._folder / "log.jsonl").open("a") as log:
            for iteration, metrics in self._entries:
                print(json.dumps({"iteration": iteration} | metrics), file=log)
                for name, value in metrics.items():
                    self._board.add_scalar(name, value, iteration)
        self._entries.clear()
        self._board.flush()

    @cached_property
    def _board(self) -> SummaryWriter:
        return SummaryWriter(str(self._folder.absolute() / "tensorboard"))

    def close(self) -> None:
        if "_board" in vars(self):
            self._board.close()
