"""The sizes that tell one HMNet from another, the facts of its weights, and the named variants."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

TIME_BINS = 100
"""Into which the times of a window's events fall."""
OBJECT = 4
"""A candidate is four box numbers, the object logit at this index, and the class logits."""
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
    def is_wide(self) -> bool:
        """Whether its time goes into arithmetic, rather than into calls."""
        return self.channels[0] >= 64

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


@dataclass(frozen=True)
class ModelSpec:
    """What it takes, besides the weights, to build a model and to use it rightly."""

    architecture: Architecture
    classes: tuple[str, ...]
    sensor: tuple[int, int]
    """Width and height that it was trained for."""
    trained_on: str
    task: str = "detection"
    score_threshold: float = 0.3
    nms_iou: float = 0.65
    depth_range_m: tuple[float, float] = (2.0, 80.0)
    lens: float = 0.0
    """A depth head gives metres for a focal length of this many of ``sensor``'s widths, and depth
    goes with the focal length. 0 marks a model that was trained on the camera that it serves."""
    grey_frames: bool = False
    """Whether an encoder for RGB has only ever seen grey."""
    image_mean: tuple[float, ...] = (96.0,)
    image_std: tuple[float, ...] = (64.0,)

    @property
    def uses_frames(self) -> bool:
        return self.architecture.image_channels > 0

    @property
    def focal_px(self) -> float:
        """The focal length for which it gives depth, in its own pixels. 0 if it has none."""
        return self.lens * self.sensor[0]

    def scale(self, width: int, height: int) -> int:
        """The whole factor by which a large sensor is scaled down for the model."""
        return max(1, round(math.sqrt(width * height / math.prod(self.sensor))))

    def size(self, width: int, height: int) -> tuple[int, int]:
        """The width and height at which the model sees a sensor."""
        scale = self.scale(width, height)
        return -(-width // scale), -(-height // scale)

    def fit_frame(self, pixels: NDArray[np.uint8], width: int, height: int) -> NDArray[np.uint8]:
        """A grey or RGB frame at this size, and in grey if the model wants that."""
        import cv2  # not at the top, as `hmnet train --help` reads this module

        image: NDArray[Any] = pixels
        if image.shape[:2] != (height, width):
            image = cv2.resize(pixels, (width, height), interpolation=cv2.INTER_LINEAR)
        if image.ndim == 3 and (self.architecture.image_channels == 1 or self.grey_frames):
            image = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
        return image

    def prepare_frame(
        self, pixels: NDArray[np.uint8], width: int, height: int
    ) -> NDArray[np.float32]:
        """A grey or RGB frame of any size as the encoder wants it: (height, width, channels)."""
        channels = self.architecture.image_channels
        image: NDArray[Any] = self.fit_frame(pixels, width, height)
        if image.ndim == 2 and channels == 3:
            image = np.dstack([image] * 3)
        mean, std = np.array([self.image_mean, self.image_std], np.float32)
        return (image.astype(np.float32).reshape(height, width, channels) - mean) / std


def coarser(grid: tuple[int, int], levels: int) -> tuple[int, int]:
    """The grid that lies ``levels`` above ``grid``."""
    return -(-grid[0] // 2**levels), -(-grid[1] // 2**levels)


def candidate_cells(grid: tuple[int, int], stride: int, levels: int) -> NDArray[np.float32]:
    """Column, row and stride of each of a detection head's candidates: by level, then row-major."""
    cells = []
    for level in range(levels):
        rows, columns = np.indices(coarser(grid, level)).reshape(2, -1)
        cells.append(np.column_stack([columns, rows, np.full_like(rows, stride << level)]))
    return np.concatenate(cells).astype(np.float32)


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
