"""The sizes that tell one CEUTrack from another, and the table of named variants."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

TEMPLATE, SEARCH = 2, 4
"""The side of each crop, over the geometric mean of its box's sides."""
SEATS = 4
"""Voxels along each side of an event token."""


@dataclass(frozen=True)
class TrackerArchitecture:
    """The defaults are the paper's."""

    released: bool = False
    """Compute what the authors' code does, which their weights need, instead of the paper."""
    width: int = 768
    blocks: int = 12
    heads: int = 12
    mlp_ratio: int = 4
    head_widths: tuple[int, ...] = (256, 128, 64, 32)
    grid: int = 16
    """Tokens along each side of the search crop."""
    patch: int = 16
    """Pixels along each side of a colour token."""
    colours: int = 3

    @property
    def is_wide(self) -> bool:
        """Whether its time goes into arithmetic, rather than into calls."""
        return self.width >= 256

    def tokens(self, crop: int) -> int:
        """Along each side of the ``TEMPLATE`` or the ``SEARCH`` crop."""
        return self.grid * crop // SEARCH


VARIANTS = {
    "released": TrackerArchitecture(released=True),
    "paper": TrackerArchitecture(),
    "nano": TrackerArchitecture(
        width=64,
        blocks=3,
        heads=2,
        mlp_ratio=2,
        head_widths=(48, 32, 32, 32),
        grid=8,
        patch=12,
        colours=1,
    ),
}


@dataclass(frozen=True)
class TrackerSpec:
    """What it takes, besides the weights, to build a tracker and to use it rightly."""

    architecture: TrackerArchitecture
    trained_on: str
    task: str = "tracking"
    score_threshold: float = 0.3
    """Below this, the target is lost."""

    classes: ClassVar[tuple[str, ...]] = ()
    uses_frames: ClassVar[bool] = True
