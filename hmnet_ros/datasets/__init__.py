"""The datasets of HMNet's paper, as they are downloaded, and the user's own."""

from __future__ import annotations

from pathlib import Path

from hmnet_ros.datasets import dsec, eventscape, gen1, mvsec, own, pictures
from hmnet_ros.datasets.pictures import PictureDataset
from hmnet_ros.datasets.sequences import Dataset, LabelledSequence
from hmnet_ros.models.catalogue import DATASETS

__all__ = ["LAYOUTS", "Dataset", "LabelledSequence", "PictureDataset", "find_dataset"]

LAYOUTS = (
    "a split of GEN1, DSEC, MVSEC or Eventscape, a folder that `hmnet label` wrote, "
    "or pictures with a COCO annotations.json"
)


def find_dataset(
    path: Path, classes: str = "", held_out: bool = False
) -> Dataset | PictureDataset | None:
    """The dataset whose layout this is, if any. Raises :class:`RecordingError` if it is broken.

    ``classes`` and ``held_out`` are for pictures, as in :func:`pictures.read`.
    """
    path = path.expanduser().absolute()
    for layout in (gen1, dsec, mvsec, eventscape):
        if takes := layout.read(path):
            return Dataset(layout.NAME, DATASETS[layout.NAME], takes)
    return own.read(path) or pictures.read(path, classes, held_out)
