"""Labelled data: the papers' datasets as they are downloaded, and the user's own.

To add a dataset of recordings, write a module like ``benchmarks/gen1.py``, with a ``NAME`` and a
``read`` function, list it in ``_BENCHMARKS``, and describe it in ``models.catalogue.DATASETS``.
"""

from __future__ import annotations

from pathlib import Path

from hmnet_ros.datasets import labelled_recordings, pictures
from hmnet_ros.datasets.benchmarks import dsec, eventscape, gen1, mvsec
from hmnet_ros.datasets.pictures import PictureDataset
from hmnet_ros.datasets.sequences import Dataset, LabelledSequence
from hmnet_ros.models.catalogue import DATASETS

__all__ = ["LAYOUTS", "Dataset", "LabelledSequence", "PictureDataset", "find_dataset"]

LAYOUTS = (
    "a split of GEN1, DSEC, MVSEC or Eventscape, a folder that `hmnet label` wrote, "
    "or pictures with a COCO annotations.json"
)
"""What :func:`find_dataset` recognises, in words for an error message."""
_BENCHMARKS = (gen1, dsec, mvsec, eventscape)


def find_dataset(
    path: Path, classes: str = "", held_out: bool = False, task: str = "detection"
) -> Dataset | PictureDataset | None:
    """The dataset at this path, or None if the path has no known layout.

    ``classes`` and ``held_out`` apply only to pictures, as :func:`pictures.read` describes.
    ``task`` chooses among a user's labels. A paper's dataset has one task, which its spec names.

    Raises:
        NoLabelsError: If a user's labels are only for other tasks.
        RecordingError: If the layout is known, but its files are damaged or incomplete.
    """
    path = path.expanduser().absolute()
    for benchmark in _BENCHMARKS:
        if sequences := benchmark.read(path):
            return Dataset(benchmark.NAME, DATASETS[benchmark.NAME], sequences)
    return labelled_recordings.read(path, task) or pictures.read(path, classes, held_out, task)
