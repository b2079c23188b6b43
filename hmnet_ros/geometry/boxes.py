"""Boxes in the image, as x1, y1, x2, y2: their overlap, and a target's box as users give it."""

from __future__ import annotations

import math
import re
from typing import Any

from hmnet_ros.errors import SettingError, reraise

Array = Any
"""A NumPy array or a torch tensor. Naming the tensor would load torch for every command."""


def check_box(box: Any, sensor: tuple[int, int] | None = None) -> list[float]:
    """x1, y1, x2, y2 from four numbers, or from text such as ``10,20,50,60``.

    Raises:
        SettingError: If the box is malformed, empty, off the sensor, or over twice its size.
    """
    malformed = f"a box is four numbers, x1,y1,x2,y2, not {box!r}"
    with reraise(SettingError, malformed, TypeError, ValueError, cause=False):
        words = re.findall(r"[^\s,;\[\]()]+", box) if isinstance(box, str) else box
        x1, y1, x2, y2 = corners = [float(word) for word in words]
    text = ",".join(f"{corner:g}" for corner in corners)
    if not (all(map(math.isfinite, corners)) and x2 - x1 >= 1 and y2 - y1 >= 1):
        raise SettingError(f"the box {text} is empty: give its corners x1,y1,x2,y2, not its size")
    if sensor is not None:
        width, height = sensor
        if x2 <= 0 or y2 <= 0 or x1 >= width or y1 >= height:
            raise SettingError(f"the box {text} lies outside the {width}x{height} sensor")
        if x2 - x1 > 2 * width or y2 - y1 > 2 * height:
            raise SettingError(f"the box {text} is far larger than the {width}x{height} sensor")
    return corners


def area(boxes: Array) -> Array:
    return (boxes[..., 2:] - boxes[..., :2]).prod(-1)


def intersection(a: Array, b: Array) -> Array:
    """The area that boxes share. The leading axes broadcast, for arrays and tensors alike."""
    sides = a[..., 2:].clip(None, b[..., 2:]) - a[..., :2].clip(b[..., :2], None)
    return sides.clip(0, None).prod(-1)


def iou(a: Array, b: Array) -> Array:
    """Intersection over union, which is 0 for two empty boxes. It broadcasts likewise."""
    shared = intersection(a, b)
    return shared / (area(a) + area(b) - shared).clip(1e-12, None)
