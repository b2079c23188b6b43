"""The paper's augmentation, drawn once for a clip: a scale, a crop or a margin, and a flip."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from hmnet_ros.common.rng import Rng
from hmnet_ros.datasets.labels import Labels, large_enough
from hmnet_ros.events import Events


@dataclass(frozen=True)
class AffineAugmentation:
    """From a sensor's pixels to those of the model's input, which is of ``size``."""

    size: tuple[int, int]
    scale: float
    shift: tuple[int, int]
    flipped: bool

    @staticmethod
    def draw(
        rng: Rng, sensor: tuple[int, int], size: tuple[int, int], scale: float
    ) -> AffineAugmentation:
        """A picture that comes out too small is centred, and one too large is cropped."""
        spare = (side - round(whole * scale) for side, whole in zip(size, sensor, strict=True))
        x, y = (room // 2 if room >= 0 else rng.randint(room, 0) for room in spare)
        return AffineAugmentation(size, scale, (x, y), rng.bernoulli(0.5))

    def _matrix(self) -> NDArray[np.float64]:
        """For coordinates in which the first pixel reaches from 0 to 1."""
        (x, y), scale = self.shift, self.scale
        across = [-scale, 0, self.size[0] - x] if self.flipped else [scale, 0, x]
        return np.array([across, [0, scale, y]], float)

    def events(self, events: Events, generator: np.random.Generator) -> Events:
        """Move each event to a random point within its scaled pixel."""
        within = generator.uniform(0.01, 0.99, (2, len(events)))
        matrix = self._matrix()
        places = (within + [events.x, events.y]) * matrix.diagonal()[:, None] + matrix[:, 2:]  # noqa: RUF005
        x, y = np.floor(places).astype(np.int64)
        return Events(events.t_ns, x, y, events.p).inside(*self.size)

    def picture(self, pixels: NDArray[Any], margin: float, smooth: bool = False) -> NDArray[Any]:
        matrix = self._matrix()
        matrix[:, 2] += (matrix.diagonal() - 1) / 2  # OpenCV counts from a pixel's middle
        method = cv2.INTER_LINEAR if smooth else cv2.INTER_NEAREST
        return cv2.warpAffine(pixels, matrix, self.size, flags=method, borderValue=(margin,) * 3)

    def labels(self, labels: Labels, min_diagonal: float) -> Labels:
        """A box stays, unclipped, if its centre does and it is neither tiny nor all of the view."""
        matrix = self._matrix()
        corners = labels.boxes.reshape(-1, 2, 2) * matrix.diagonal() + matrix[:, 2]
        low, high = corners.min(1), corners.max(1)
        boxes, sides, centres = np.hstack([low, high]), high - low, (low + high) / 2
        kept = ((centres >= 0) & (centres < self.size)).all(1) | labels.ignored
        kept &= large_enough(boxes, min_diagonal, min_diagonal / 3 - 1e-9)
        ignored = labels.ignored | (sides >= self.size).any(1)
        return Labels(boxes[kept], labels.class_ids[kept], ignored[kept])
