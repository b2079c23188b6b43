"""The datasets of HMNet's paper, as they are downloaded."""

from __future__ import annotations

from pathlib import Path

from hmnet_ros.training.datasets import dsec, eventscape, gen1, mvsec
from hmnet_ros.training.datasets.takes import Dataset, Take

__all__ = ["Dataset", "Take", "find_dataset"]


def find_dataset(path: Path) -> Dataset | None:
    """The dataset whose layout this is, if any. Raises :class:`RecordingError` if it is broken."""
    for layout in (gen1, dsec, mvsec, eventscape):
        if takes := layout.read(path.expanduser().absolute()):
            return Dataset(layout.NAME, takes)
    return None
