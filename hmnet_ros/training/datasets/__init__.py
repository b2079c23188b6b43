"""The datasets of HMNet's paper, as they are downloaded, and the user's own."""

from __future__ import annotations

from pathlib import Path

from hmnet_ros.models.catalogue import DATASETS
from hmnet_ros.training.datasets import dsec, eventscape, gen1, mvsec, own
from hmnet_ros.training.datasets.takes import Dataset, Take

__all__ = ["LAYOUTS", "Dataset", "Take", "find_dataset"]

LAYOUTS = "a split of GEN1, DSEC, MVSEC or Eventscape, or a folder that `hmnet label` wrote"


def find_dataset(path: Path) -> Dataset | None:
    """The dataset whose layout this is, if any. Raises :class:`RecordingError` if it is broken."""
    path = path.expanduser().absolute()
    for layout in (gen1, dsec, mvsec, eventscape):
        if takes := layout.read(path):
            return Dataset(layout.NAME, DATASETS[layout.NAME], takes)
    return own.read(path)
