"""A pinhole camera that moves, turns and shakes, and the rigs that it can be mounted on."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from hmnet_ros.common.rng import Rng
from hmnet_ros.simulation.world.mesh import yaw_matrix

Vector = NDArray[np.float64]

RIGS = {
    "drive": 0.35,
    "walk": 0.11,
    "street": 0.08,
    "elevated": 0.18,
    "drone": 0.06,
    "indoor": 0.22,
}
"""Each way to mount the camera, with its share of the scenes when no rig is asked for."""


@dataclass
class MovingCamera:
    """Angles are yaw (to the right), pitch (down) and roll, in radians; times are seconds."""

    width: int
    height: int
    focal: float
    position: Vector
    angles: Vector
    velocity: Vector = field(default_factory=lambda: np.zeros(3))
    shake: Vector = field(default_factory=lambda: np.zeros((3, 0, 3)))
    """Sine waves added to the angles: (3 for amplitude, frequency and phase, waves, 3 angles)."""
    principal_offset: tuple[float, float] = (0.0, 0.0)
    """How far the principal point lies from the image's middle, for a window of a larger sensor."""

    @property
    def intrinsics(self) -> tuple[float, float, float]:
        """Focal length and principal point in pixels, where pixel (0, 0) spans 0 to 1."""
        return (
            self.focal,
            self.width / 2 + self.principal_offset[0],
            self.height / 2 + self.principal_offset[1],
        )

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


def mount(rig: str, rng: Rng, width: int, height: int, kerb: float, lens: float) -> MovingCamera:
    """A camera with a random pose and motion that suit one of ``RIGS``.

    The road runs along z through the origin, and reaches ``kerb`` metres to either side. ``lens``
    is the focal length divided by the image's width, or 0 for a random one.
    """
    random_lens = rng.log_uniform(0.6, 1.4)
    focal = width * (lens or random_lens)
    yaw, pitch, roll = rng.around(math.pi), rng.gauss(0.02, 0.06), rng.gauss(0, 0.03)
    position = [rng.around(kerb + 1), rng.uniform(0.7, 2.0), 0.0]
    velocity, turn_rate = [0.0, 0.0, 0.0], 0.0
    if rig == "drive":
        yaw = rng.gauss(0, 0.12 if rng.bernoulli(0.85) else 0.8)
        position[:2] = rng.around(kerb - 1.5), rng.uniform(1.1, 2.1)
        velocity[2], turn_rate = rng.uniform(2, 14), rng.log_uniform(0.015, 0.2)
    elif rig == "walk" or (rig == "indoor" and rng.bernoulli(0.8)):
        speed = rng.uniform(0, 1.4 if rig == "walk" else 0.4)
        heading = yaw + rng.gauss(0, 0.8)
        velocity = [speed * math.sin(heading), 0.0, speed * math.cos(heading)]
        turn_rate, roll = rng.log_uniform(0.02, 0.7), roll * 2
    elif rig in ("elevated", "drone"):
        distance, pitch = focal / rng.log_uniform(5, 24), rng.log_uniform(0.12, 0.8)
        reach = distance * math.cos(pitch)
        position = [-reach * math.sin(yaw), distance * math.sin(pitch), -reach * math.cos(yaw)]
        pitch, roll = pitch - rng.uniform(-0.05, 0.25), roll * 2
        if rig == "drone":
            velocity = [rng.around(3), rng.around(0.5), rng.around(3)]
            turn_rate = rng.log_uniform(0.02, 0.3)

    def waves(draw: tuple[float, float]) -> list[float]:
        return [rng.uniform(*draw) for _ in range(3)]

    frequency = np.array([waves((0.6, 2)), waves((5, 16))])  # a slow turn, and a quick bounce
    rate = (
        turn_rate
        * np.array([[1, 0.3, 0.2], [0.4, 0.7, 0.4]])
        * [waves((0.3, 1.3)), waves((0.3, 1.3))]
    )
    shake = np.array([rate / frequency, frequency, [waves((0, math.tau)), waves((0, math.tau))]])
    return MovingCamera(
        width,
        height,
        focal,
        np.array(position),
        np.array([yaw, pitch, roll]),
        np.array(velocity),
        shake,
    )
