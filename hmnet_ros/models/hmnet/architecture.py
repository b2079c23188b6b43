"""The sizes that tell one HMNet from another, and the table of named variants."""

from __future__ import annotations

from dataclasses import dataclass, replace

PYRAMID_LEVELS = 3
DETAIL_STRIDE = 8
"""Of the map that a MobileNet's pyramid gives."""


@dataclass(frozen=True)
class Architecture:
    """Every width and depth of an HMNet. The defaults are those of the published models."""

    channels: tuple[int, ...]
    """Of z1, or of z1, z2 and z3."""
    blocks: tuple[int, ...] = (1, 3, 9)
    """Residual blocks in each level's update."""
    stride: int = 4
    """Side of a z1 cell in pixels. Each further level doubles it."""
    embedding: int = 32
    """Channels of each of an event's three embeddings."""
    event_head_width: int = 32
    window_heads: int = 8
    group_width: int = 32
    """Channels in each group of a group normalisation."""
    ffn_ratio: int = 4
    readout: int = 256
    """Channels of the readouts, the neck and the head."""
    tower_depth: int = 2
    class_tower: bool = True
    """Whether classes have a tower of their own, or share the one for boxes."""
    subcells: int = 1
    """Predictions along each side of a z1 cell, for segmentation and depth."""
    initial_grid: tuple[int, int] = (60, 76)
    """Rows and columns of the learned initial z1. (1, 1) is one vector for all cells."""
    image_channels: int = 0
    """3 for RGB frames, 1 for grey ones, 0 for no image fusion."""
    image_stem: tuple[int, ...] = (64, 64, 128)
    image_stages: tuple[int, ...] = (64, 128, 256)
    """Channels at strides 4, 8 and so on, down to z3's grid."""
    image_blocks: int = 2
    detail: int = 0
    """Channels of the frame detail that a segmentation head reads beside z1. 0 is none."""
    pyramid: int = 0
    """Channels of the pyramid on a MobileNet, which then replaces the paper's image encoder."""
    decoder: int = 0
    """Channels at stride 8 of the decoders that make maps from a MobileNet's features. With 0, a
    segmentation or depth head reads the pyramid itself."""

    @property
    def levels(self) -> int:
        return len(self.channels)

    @property
    def candidate_levels(self) -> int:
        """The number of grids on which a detection head has candidates."""
        return 1 if self.pyramid else PYRAMID_LEVELS

    @property
    def head_stride(self) -> int:
        """The side of a cell in a head's finest grid."""
        return DETAIL_STRIDE if self.pyramid else self.stride

    def head_grid(self, width: int, height: int) -> tuple[int, int]:
        return -(-height // self.head_stride), -(-width // self.head_stride)

    def grid(self, width: int, height: int) -> tuple[int, int]:
        """Rows and columns of z1 for a sensor."""
        return -(-height // self.stride), -(-width // self.stride)


def coarser(grid: tuple[int, int], levels: int) -> tuple[int, int]:
    """The grid that lies ``levels`` above ``grid``."""
    return -(-grid[0] >> levels), -(-grid[1] >> levels)


VARIANTS = {
    "B1": Architecture(channels=(128,)),
    "L1": Architecture(channels=(256,)),
    "B3": Architecture(channels=(128, 256, 256)),
    "L3": Architecture(channels=(256, 256, 256)),
    "nano": Architecture(
        channels=(32, 48, 64),
        blocks=(1, 1, 2),
        stride=8,
        embedding=16,
        event_head_width=8,
        window_heads=2,
        group_width=16,
        ffn_ratio=2,
        readout=32,
        tower_depth=1,
        class_tower=False,
        subcells=2,
        initial_grid=(1, 1),
        image_channels=1,
        image_stem=(16,),
        image_stages=(16, 32, 64, 64),
        image_blocks=1,
    ),
}
VARIANTS["mobile"] = replace(
    VARIANTS["nano"],
    channels=(16, 32, 64),
    blocks=(1, 1, 1),
    stride=16,
    readout=16,
    pyramid=48,
    decoder=48,
)
VARIANTS |= {f"{name}-fuse": replace(VARIANTS[name], image_channels=3) for name in ("B3", "L3")}
