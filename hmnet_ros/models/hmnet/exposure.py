"""Whether a grey frame shows its scene well enough to be read without the events."""

from __future__ import annotations

import cv2
import numpy as np
from numpy.typing import NDArray

_MAX_SATURATED = 0.5
_MIN_CONTRAST = 9.0
"""The root mean square difference in grey levels between pixels that are 8 apart."""
_MIN_SHARPNESS = 0.36
"""That difference at 2 pixels, over the one at 8. It is 0.25 where all is blurred."""
_MID_GREY, _MIN_GAMMA = 0.45, 0.55


def is_clear(grey: NDArray[np.uint8]) -> bool:
    """Not dark, blinded or blurred. Events beside such a frame would only confuse the encoder."""
    height, width = (side // 2 for side in grey.shape)
    if min(height, width) <= 4:
        return False
    half = cv2.resize(grey[: 2 * height, : 2 * width], (width, height), None, 0, 0, cv2.INTER_AREA)
    for a in (half, cv2.transpose(half)):
        fine, coarse = (cv2.norm(a[k:], a[:-k]) / np.sqrt(a[k:].size) for k in (1, 4))
        if coarse < _MIN_CONTRAST or fine < _MIN_SHARPNESS * coarse:
            return False
    return bool(np.count_nonzero(half > 250) <= _MAX_SATURATED * half.size)


def brightened(grey: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """With its median raised towards mid-grey, as a street under a bright sky lies in shadow."""
    median = np.clip(np.median(grey[::8, ::8]) / 255, 0.01, _MID_GREY)
    gamma = max(np.log(_MID_GREY) / np.log(median), _MIN_GAMMA)
    curve = (255 * np.linspace(0, 1, 256) ** gamma).round().astype(np.uint8)
    return np.asarray(cv2.LUT(grey, curve), np.uint8)
