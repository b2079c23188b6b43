"""The ways in which a camera is mounted. The road runs along z, through the origin."""

from __future__ import annotations

import math

import numpy as np

from hmnet_ros.common.rng import Rng
from hmnet_ros.simulation.world.camera import Camera

RIGS = {
    "drive": 0.35,
    "walk": 0.11,
    "street": 0.08,
    "elevated": 0.18,
    "drone": 0.06,
    "indoor": 0.22,
}
"""Each rig, and its share of the scenes when none is asked for."""


def mount(rig: str, rng: Rng, width: int, height: int, kerb: float, lens: float) -> Camera:
    """A camera on one of ``RIGS``, by a road that reaches ``kerb`` metres to either side.

    ``lens`` is the focal length over the width, or 0 for any.
    """
    any_lens = rng.log_uniform(0.6, 1.4)
    focal = width * (lens or any_lens)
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
    return Camera(
        width,
        height,
        focal,
        np.array(position),
        np.array([yaw, pitch, roll]),
        np.array(velocity),
        shake,
    )
