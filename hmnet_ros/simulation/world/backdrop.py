"""What stands still: the ground, the road and the buildings, or the walls of a room."""

from __future__ import annotations

import math
from itertools import pairwise

import numpy as np

from hmnet_ros.common.rng import Rng
from hmnet_ros.simulation.world.camera import MovingCamera
from hmnet_ros.simulation.world.mesh import Mesh, Paint, both, plain
from hmnet_ros.simulation.world.scene import Body
from hmnet_ros.simulation.world.shapes import ANY_TEXTURE, mottled
from hmnet_ros.simulation.world.textures import Textures

LANE_M = 3.3
_FAR_M = 400.0
_BUILT_UP_M = 90.0


def _tiled(paint: Paint, u_m: float, v_m: float, tile_m: float) -> Paint:
    return paint._replace(repeat_u=u_m / tile_m, repeat_v=v_m / tile_m)


def street(
    rng: Rng,
    textures: Textures,
    camera: MovingCamera,
    edges: tuple[float, float],
    asphalt: float,
    travel: float,
    barriers: float,
) -> list[Body]:
    """A road and its pavements, which end at ``edges`` metres from the middle, and the land beyond.

    ``asphalt`` is the road's reflectance. The buildings go on for a further ``travel`` metres, the
    distance that the camera moves. ``barriers`` is the share of plots with a wall or a fence.
    """
    kerb, verge = edges

    def ground(half: float, y: float, level: float, max_contrast: float, *kinds: str) -> Mesh:
        paint = _tiled(
            mottled(rng, textures, level, max_contrast, *kinds),
            2 * half,
            2 * _FAR_M,
            rng.log_uniform(4, 40),
        )
        return Mesh().floor(both(half), both(_FAR_M), y, paint)

    road = ground(kerb, -0.02, asphalt, 0.5, "clouds", "clouds", "clouds", "photo")
    _mark(road, rng, kerb, _BUILT_UP_M + travel, plain(rng.uniform(0.35, 0.9)))
    pavement = ground(
        verge, -0.04, rng.log_uniform(0.08, 0.5), 0.8, "clouds", "clouds", "blocks", "photo"
    )
    land = ground(_FAR_M, -0.06, rng.log_uniform(0.06, 0.5), 1, "clouds", "photo", "scraps")
    stone = plain(rng.log_uniform(0.15, 0.7))
    for x in both(kerb):
        pavement.side(both(_FAR_M), (-0.04, 0.1), x, stone)
    parts = [(road, "road"), (pavement, "sidewalk"), (land, "vegetation")]
    for side in (-1, 1):
        if side * camera.position[0] < verge:  # or they would hide the road
            parts += _frontage(rng, textures, side, verge, _BUILT_UP_M + travel, barriers)
    parts.append((_horizon(rng, textures, camera, 170 + travel), "building"))
    return [Body(mesh.faces(), surface) for mesh, surface in parts]


def _mark(road: Mesh, rng: Rng, kerb: float, end: float, paint: Paint) -> None:
    period = rng.uniform(6, 14)
    for x in np.arange(-kerb, kerb + 0.1, LANE_M).tolist():
        if rng.bernoulli(0.35):
            road.floor((x - 0.07, x + 0.07), both(_FAR_M), -0.01, paint)
        elif rng.bernoulli(0.75):
            for z in np.arange(rng.random() * period - 50, end, period).tolist():
                road.floor((x - 0.07, x + 0.07), (z, z + period / 3), -0.01, paint)
    for _ in range(rng.randint(0, 6)):  # arrows, crossings, patches and shadows
        x = rng.around(kerb)
        z = rng.uniform(-20, 40)
        w = rng.log_uniform(0.2, 2)
        d = rng.log_uniform(0.5, 5)
        patch = rng.choice([paint, plain(rng.log_uniform(0.02, 0.3))])
        for i in range(rng.choice([1, 1, 1, 5])):
            road.floor((x + 2 * i * w, x + (2 * i + 1) * w), (z, z + d), -0.008, patch)


def _frontage(
    rng: Rng, textures: Textures, side: int, verge: float, end: float, barriers: float
) -> list[tuple[Mesh, str]]:
    parts = []
    z, density = -_BUILT_UP_M, rng.uniform(0.2, 1.2)
    while z < end:
        length = rng.uniform(7, 26)
        height = rng.log_uniform(3, 18)
        near = verge + rng.log_uniform(0.5, 10)
        span = (z, z + length)
        if rng.bernoulli(density):
            paint = mottled(
                rng,
                textures,
                rng.log_uniform(0.1, 0.7),
                0,
                "facade",
                "facade",
                "photo",
                "photo",
                "scraps",
            )
            paint = _tiled(
                paint._replace(
                    dark=paint.dark * rng.log_uniform(0.04, 0.5), light=paint.light * 2.2
                ),
                length,
                height,
                rng.log_uniform(6, 22),
            )
            parts.append(
                (
                    Mesh().box((side * near, side * (near + 12)), (0, height), span, paint),
                    "building",
                )
            )
        if rng.bernoulli(barriers):
            paint = _tiled(
                mottled(rng, textures, rng.log_uniform(0.05, 0.6), 1, *ANY_TEXTURE), length, 1.5, 4
            )
            mask = textures.pick(rng, "railing") if rng.bernoulli(0.5) else -1
            barrier = Mesh().side(
                span, (0, rng.uniform(0.6, 2)), side * verge, paint._replace(mask=mask)
            )
            parts.append((barrier, "wall" if mask < 0 else "fence"))
        z += length + rng.uniform(0, 5)
    return parts


def _horizon(rng: Rng, textures: Textures, camera: MovingCamera, radius: float) -> Mesh:
    mesh, height = Mesh(), rng.log_uniform(10, 110)
    x, _, z = camera.position.tolist()
    posts = [
        (x + radius * math.sin(i * math.tau / 10), z + radius * math.cos(i * math.tau / 10))
        for i in range(11)
    ]
    for (x0, z0), (x1, z1) in pairwise(posts):
        texture = textures.pick(rng, "photo", "photo", "scraps", "clouds")
        paint = Paint(
            rng.log_uniform(0.02, 0.2),
            rng.log_uniform(0.2, 1),
            texture,
            textures.pick(rng, "skyline"),
            1,
            height / 100,
        )
        mesh.quad([(x0, height, z0), (x1, height, z1), (x1, -1, z1), (x0, -1, z0)], paint)
    return mesh


def room(rng: Rng, textures: Textures, camera: MovingCamera, half: float) -> list[Body]:
    """Walls ``half`` metres from the middle, and boards and clutter in front of the camera."""

    def paint() -> Paint:
        return mottled(rng, textures, rng.log_uniform(0.1, 0.6), 1, *ANY_TEXTURE)._replace(
            repeat_u=rng.log_uniform(1, 6), repeat_v=1
        )

    walls = Mesh()
    for place in both(half):
        walls.panel(both(half), (0, 4), place, paint()).side(both(half), (0, 4), place, paint())
    floor = Mesh().floor(both(half), both(half), -0.02, paint())
    boards = Mesh()
    for _ in range(rng.choice([0, 0, 1, 1, 2, 3])):
        distance, bearing = rng.log_uniform(1, 5), camera.angles[0] + rng.around(0.4)
        centre = camera.position + distance * np.array(
            [math.sin(bearing), rng.around(0.2), math.cos(bearing)]
        )
        roll, turn = rng.gauss(0, 0.3), bearing + rng.around(0.7)
        level, up = np.array([math.cos(turn), 0, -math.sin(turn)]), np.array([0, 1.0, 0])
        u = (level * math.cos(roll) + up * math.sin(roll)) * distance * rng.log_uniform(0.1, 0.6)
        v = (up * math.cos(roll) - level * math.sin(roll)) * distance * rng.log_uniform(0.1, 0.5)
        texture = textures.pick(rng, "markers", "markers", "blocks", "lattice", "photo", "scraps")
        corners = [tuple(centre + a * u + b * v) for a, b in ((-1, 1), (1, 1), (1, -1), (-1, -1))]
        boards.quad(corners, Paint(rng.log_uniform(0.02, 0.2), rng.uniform(0.4, 1), texture))
    for _ in range(rng.choice([0, 10, 25, 50])):  # things on shelves and walls
        distance, bearing = rng.uniform(2, half), camera.angles[0] + rng.around(0.7)
        x, y, z = (
            camera.position
            + distance * np.array([math.sin(bearing), rng.around(0.5), math.cos(bearing)])
        ).tolist()
        wide, high = (distance * rng.log_uniform(0.012, 0.1) for _ in range(2))
        thing = mottled(rng, textures, rng.log_uniform(0.015, 0.9), 1, *ANY_TEXTURE)
        if rng.bernoulli(0.5):
            thing = thing._replace(mask=textures.pick(rng, "blob", "disc", "railing"))
        boards.box((x - wide, x + wide), (y - high, y + high), (z - wide, z + wide), thing)
    boards.floor(both(half), both(half), 4, paint())  # the ceiling
    return [
        Body(walls.faces(), "wall"),
        Body(floor.faces(), "sidewalk"),
        Body(boards.faces(), "background"),
    ]
