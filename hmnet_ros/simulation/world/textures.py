"""A library of textures, packed with their mipmaps as the renderer reads them."""

from __future__ import annotations

from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from hmnet_ros.common.rng import Rng
from hmnet_ros.simulation.world.imagery import read_imagery
from hmnet_ros.simulation.world.patterns import PATTERNS, SIDE, Image

MIP_SIDES = SIDE >> np.arange(SIDE.bit_length())
MIP_STARTS = np.cumsum(MIP_SIDES**2) - MIP_SIDES**2


class Billboard(NamedTuple):
    """An object cut out of a photograph: its rows in the atlas, and its width over its height."""

    texture: int
    mask: int
    aspect: float


class Textures:
    """Procedural textures and, given an ``imagery`` folder, photographs and billboards.

    Libraries of different splits share no texture.
    """

    def __init__(self, imagery: Path | None = None, split: str = "train") -> None:
        self.split = split
        self.billboards: dict[str, list[Billboard]] = defaultdict(list)
        self._by_kind: dict[str, list[int]] = defaultdict(list)
        self._rows: list[NDArray[np.uint8]] = []
        generator = np.random.default_rng(list(split.encode()))
        for name, (pattern, count) in PATTERNS.items():
            self._by_kind[name] = [self._add(pattern(generator)) for _ in range(count)]
        for kind, grey, mask, aspect in read_imagery(imagery, split) if imagery else ():
            if mask is None:
                self._by_kind[kind].append(self._add(grey))
            else:
                self.billboards[kind].append(Billboard(self._add(grey), self._add(mask), aspect))
        self.atlas = np.stack(self._rows)
        del self._rows

    def pick(self, rng: Rng, *kinds: str) -> int:
        """A texture of one of these kinds. Without photographs, "photo" means "scraps"."""
        return rng.choice(self._by_kind[rng.choice(kinds)] or self._by_kind["scraps"])

    def _add(self, image: Image) -> int:
        levels = [(np.clip(image, 0, 1) * 255).astype(np.uint8)]
        for side in MIP_SIDES[1:].tolist():
            smaller = cv2.resize(levels[-1], (side, side), interpolation=cv2.INTER_AREA)
            levels.append(np.asarray(smaller, np.uint8))
        self._rows.append(np.concatenate([level.ravel() for level in levels]))
        return len(self._rows) - 1
