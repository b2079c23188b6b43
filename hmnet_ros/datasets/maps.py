"""Labels with a value for each pixel, stored as PNG files: class masks and depth maps."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hmnet_ros.datasets.files import read_stored_values
from hmnet_ros.errors import RecordingError

UNLABELLED = 255
"""A mask's value where the class is unknown."""
_UNITS_PER_M, _UNKNOWN, _BEYOND = 256, 0, 65535
"""How depth is stored. The largest value stands for the sky and all else that is further."""


class Mask(NamedTuple):
    path: Path
    ids: NDArray[np.int64]
    """The class id that each stored value stands for, or -1 to leave its pixels unlabelled."""

    def read(self, size: tuple[int, int]) -> NDArray[np.uint8]:
        """Each pixel's class id, or ``UNLABELLED``. The file must be of this size."""
        values = read_stored_values(self.path, size, np.uint8)
        if (largest := values[values != UNLABELLED].max(initial=0)) >= len(self.ids):
            raise RecordingError(
                f"{self.path.name} holds the value {largest}, which stands for no class: list the "
                "name of each value as mask_classes in the COCO file"
            )
        return reindexed_mask(values, self.ids)

    def reindexed(self, ids: NDArray[np.int64]) -> Mask:
        """Replace each class id by its entry in ``ids``. An entry of -1 makes it unlabelled."""
        return self._replace(ids=np.append(ids, -1)[self.ids])

    def fingerprint(self, classes: Sequence[str]) -> str:
        return f"{_hash(self.path)} {[classes[i].casefold() if i >= 0 else '' for i in self.ids]}"


class DepthMap(NamedTuple):
    path: Path
    focal_px: float
    """The focal length in the map's pixels, or 0 if the labels do not give it."""
    nominal: bool = False
    """Whether ``focal_px`` is only assumed. The depths are then those that the scene would have
    with such a lens, and not true metres."""
    gain: float = 1.0
    """Multiplies the stored depths."""

    def read(self, size: tuple[int, int]) -> NDArray[np.float32]:
        """Depth in metres: NaN where it is unknown, and infinite for the sky."""
        values = read_stored_values(self.path, size, np.uint16)
        depth_m = values.astype(np.float32) * (self.gain / _UNITS_PER_M)
        depth_m[values == _UNKNOWN], depth_m[values == _BEYOND] = np.nan, np.inf
        return depth_m

    def through_lens(self, focal_px: float) -> DepthMap:
        """The depths at which a camera of this focal length would take the same picture."""
        if focal_px == self.focal_px:
            return self
        if not (focal_px and self.focal_px):
            raise RecordingError("either all depth maps must have a focal_px, or none")
        return DepthMap(self.path, focal_px, True, self.gain * focal_px / self.focal_px)

    def reindexed(self, ids: NDArray[np.int64]) -> DepthMap:
        """Depth has no classes."""
        return self

    def fingerprint(self, classes: Sequence[str]) -> str:
        return f"{_hash(self.path)} {self.focal_px / self.gain}"


StoredMap = Mask | DepthMap


def reindexed_mask(mask: NDArray[np.uint8], ids: NDArray[np.int64]) -> NDArray[np.uint8]:
    """Replace each value by its entry in ``ids``. Where that is -1 or absent, it is unlabelled."""
    table = np.full(UNLABELLED + 1, UNLABELLED, np.uint8)
    table[: len(ids)] = np.where(ids < 0, UNLABELLED, ids)
    return table[mask]


def encode_depth(depth_m: NDArray[Any]) -> NDArray[np.uint16]:
    """The values that a depth map's file holds, for depths as :meth:`DepthMap.read` gives them."""
    units = (depth_m * _UNITS_PER_M).round().clip(_UNKNOWN + 1, _BEYOND)
    return np.where(depth_m > 0, units, _UNKNOWN).astype(np.uint16)


def _hash(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()
