"""A pinhole camera that drives, turns and shakes."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from hmnet_ros.simulation.world.mesh import yaw_matrix

Vector = NDArray[np.float64]


@dataclass
class Camera:
    """Angles are yaw (to the right), pitch (down) and roll, in radians; times are seconds."""

    width: int
    height: int
    focal: float
    position: Vector
    angles: Vector
    velocity: Vector = field(default_factory=lambda: np.zeros(3))
    shake: Vector = field(default_factory=lambda: np.zeros((3, 0, 3)))
    """(amplitude, angular frequency and phase; waves; angles)"""
    corner: tuple[float, float] = (0.0, 0.0)
    """How far the principal point lies from the image's middle, for a window of a larger sensor."""

    @property
    def intrinsics(self) -> tuple[float, float, float]:
        """Focal length and principal point in pixels, where pixel (0, 0) spans 0 to 1."""
        return self.focal, self.width / 2 + self.corner[0], self.height / 2 + self.corner[1]

    def to_optical(self, points: Vector, t: float = 0.0) -> Vector:
        """World points in the optical frame of time ``t``: x right, y down, z forward."""
        amplitude, frequency, phase = self.shake
        yaw, pitch, roll = self.angles + (
            amplitude * (np.sin(frequency * t + phase) - np.sin(phase))
        ).sum(0)
        cos, sin = math.cos(pitch), math.sin(pitch)
        tilt = np.array([[1, 0, 0], [0, -cos, -sin], [0, -sin, cos]])
        cos, sin = math.cos(roll), math.sin(roll)
        rotation = np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]]) @ tilt @ yaw_matrix(yaw)
        relative = points - (self.position + self.velocity * t)
        return (relative.reshape(-1, 3) @ rotation.T).reshape(points.shape)

    def project(self, optical: Vector) -> Vector:
        """Pixel positions. Points behind the camera land far outside the image."""
        focal, *centre = self.intrinsics
        return optical[..., :2] / np.maximum(optical[..., 2:], 0.05) * focal + np.array(centre)
