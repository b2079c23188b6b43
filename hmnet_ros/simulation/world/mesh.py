"""Shapes made of painted quadrilaterals. Metres; x is right, y up and z forward."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Point = tuple[float, float, float]
Ring = Sequence[Point]
NO_MOTION: Point = (0.0, 0.0, 0.0)


class Paint(NamedTuple):
    """A surface whose reflectance runs from ``dark`` to ``light`` with its texture."""

    dark: float
    light: float
    texture: int = -1
    """-1 for a plain surface of reflectance ``dark``."""
    mask: int = -1
    """A texture that cuts the face out where it is black; -1 for none."""
    repeat_u: float = 1.0
    repeat_v: float = 1.0
    shift: float = 0.0


def plain(reflectance: float) -> Paint:
    return Paint(reflectance, reflectance)


class Faces(NamedTuple):
    """Corners run from the texture's top left, along its top edge first."""

    corners: NDArray[np.float64]
    """(faces, 4, 3)"""
    swing: NDArray[np.float64]
    """(faces, 4, 3): how far each corner moves at the peak of the shape's periodic motion."""
    paint: NDArray[np.float64]
    """(faces, fields of Paint)"""


class Mesh:
    """Collects the faces of one shape. Methods that add faces return the mesh, for chaining."""

    def __init__(self) -> None:
        self._corners: list[Ring] = []
        self._swing: list[Ring] = []
        self._paint: list[Paint] = []

    def faces(self) -> Faces:
        return Faces(*(np.array(part, float) for part in (self._corners, self._swing, self._paint)))

    def quad(self, corners: Ring, paint: Paint, swing: Ring = (NO_MOTION,) * 4) -> Mesh:
        self._corners.append(corners)
        self._swing.append(swing)
        self._paint.append(paint)
        return self

    def floor(self, x: tuple[float, float], z: tuple[float, float], y: float, paint: Paint) -> Mesh:
        return self.quad(rectangle(x, z, y), paint)

    def panel(self, x: tuple[float, float], y: tuple[float, float], z: float, paint: Paint) -> Mesh:
        """An upright face across the z axis."""
        return self.quad(
            [(x[0], y[1], z), (x[1], y[1], z), (x[1], y[0], z), (x[0], y[0], z)], paint
        )

    def side(self, z: tuple[float, float], y: tuple[float, float], x: float, paint: Paint) -> Mesh:
        """An upright face along the z axis."""
        return self.quad(
            [(x, y[1], z[0]), (x, y[1], z[1]), (x, y[0], z[1]), (x, y[0], z[0])], paint
        )

    def loft(self, rings: Sequence[Ring], paint: Paint, swings: Sequence[Point] = ()) -> Mesh:
        """A skin over rings of equally many points, each ring with its own swing."""
        for (a, swing_a), (b, swing_b) in pairwise(
            zip(rings, swings or [NO_MOTION] * len(rings), strict=True)
        ):
            for i in range(len(a)):
                self.quad(
                    [a[i - 1], a[i], b[i], b[i - 1]], paint, [swing_a, swing_a, swing_b, swing_b]
                )
        return self

    def box(
        self, x: tuple[float, float], y: tuple[float, float], z: tuple[float, float], paint: Paint
    ) -> Mesh:
        top = rectangle(x, z, y[1])
        return self.loft([top, rectangle(x, z, y[0])], paint).quad(top, paint)


def rectangle(x: tuple[float, float], z: tuple[float, float], y: float) -> Ring:
    return [(x[0], y, z[1]), (x[1], y, z[1]), (x[1], y, z[0]), (x[0], y, z[0])]


def oval(centre: Point, radius_x: float, radius_z: float, points: int = 5) -> Ring:
    """A horizontal ring of points around ``centre``."""
    x, y, z = centre
    angles = (2 * math.pi * i / points for i in range(points))
    return [(x + radius_x * math.cos(a), y, z + radius_z * math.sin(a)) for a in angles]


def both(half: float) -> tuple[float, float]:
    """The span that reaches ``half`` to both sides of zero."""
    return -half, half


def yaw_matrix(yaw: float) -> NDArray[np.float64]:
    """Turns z towards x. Rows are the turned axes, so ``points @ matrix`` turns points."""
    cos, sin = math.cos(yaw), math.sin(yaw)
    return np.array([[cos, 0, -sin], [0, 1, 0], [sin, 0, cos]])
