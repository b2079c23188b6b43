"""MVSEC: a ``NAME_data.hdf5`` and a ``NAME_gt.hdf5`` for each recording. The left camera."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py
from numpy.typing import NDArray

from hmnet_ros.datasets.sequences import LabelledSequence, check_times, first_time_ns
from hmnet_ros.errors import RecordingError
from hmnet_ros.events import Events, Frame
from hmnet_ros.models.catalogue import DATASETS
from hmnet_ros.recordings import open_recording
from hmnet_ros.recordings.event_file import microseconds

NAME = "mvsec"
_CAMERA, _DEPTH = "davis/left", "davis/left/depth_image_raw"


def read(path: Path) -> list[LabelledSequence]:
    """From a folder, or from either file of one recording."""
    files = [path] if path.suffix == ".hdf5" else sorted(path.glob("[!.]*_data.hdf5"))
    return [_take(file.parent, file.stem.rpartition("_")[0]) for file in files]


def _take(folder: Path, name: str) -> LabelledSequence:
    data, truth = folder / f"{name}_data.hdf5", folder / f"{name}_gt.hdf5"

    def items(frames: bool, from_ns: int) -> Iterator[Events | Frame]:
        return open_recording(data, _CAMERA, None if frames else "", time_unit="s").since(from_ns)

    def label(number: int) -> NDArray[Any]:
        with h5py.File(truth) as file:
            return file[_DEPTH][number]

    start_ns = first_time_ns(items(False, 0), data)
    try:
        with h5py.File(truth) as file:
            times_ns = microseconds(file[f"{_DEPTH}_ts"][:]) * 1000
            check_times(times_ns, file[_DEPTH], truth)
    except (OSError, KeyError) as error:
        raise RecordingError(f"cannot read {_DEPTH} from {truth}: {error}") from error
    return LabelledSequence(name, DATASETS[NAME].sensor, start_ns, items, times_ns, label)
