"""MVSEC: a ``NAME_data.hdf5`` and a ``NAME_gt.hdf5`` per recording. It uses the left camera."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py
from numpy.typing import NDArray

from hmnet_ros.datasets.sequences import LabelledSequence, check_times, first_time_ns
from hmnet_ros.errors import RecordingError, reraise
from hmnet_ros.events import Events, Frame
from hmnet_ros.models.catalogue import DATASETS
from hmnet_ros.recordings import open_recording
from hmnet_ros.recordings.event_file import microseconds

NAME = "mvsec"
_CAMERA, _DEPTH = "davis/left", "davis/left/depth_image_raw"


def read(path: Path) -> list[LabelledSequence]:
    """The sequences in a folder, or the one that this data file or ground-truth file is of."""
    files = [path] if path.suffix == ".hdf5" else sorted(path.glob("[!.]*_data.hdf5"))
    return [_sequence(file.parent, file.stem.rpartition("_")[0]) for file in files]


def _sequence(folder: Path, name: str) -> LabelledSequence:
    data, truth = folder / f"{name}_data.hdf5", folder / f"{name}_gt.hdf5"

    def items(frames: bool, from_ns: int) -> Iterator[Events | Frame]:
        return open_recording(data, _CAMERA, None if frames else "", time_unit="s").since(from_ns)

    def label(number: int) -> NDArray[Any]:
        with h5py.File(truth) as file:
            return file[_DEPTH][number]

    start_ns = first_time_ns(items(False, 0), data)
    failure = f"cannot read {_DEPTH} from {truth}"
    with reraise(RecordingError, failure, OSError, KeyError), h5py.File(truth) as file:
        times_ns = microseconds(file[f"{_DEPTH}_ts"][:]) * 1000
        check_times(times_ns, file[_DEPTH], truth)
    return LabelledSequence(name, DATASETS[NAME].sensor, start_ns, items, times_ns, label)
