"""What stands still: the ground, the road and the buildings, or the walls of a room."""

from __future__ import annotations

import math
from itertools import pairwise

import numpy as np

from hmnet_ros.simulation.camera import Camera
from hmnet_ros.simulation.chance import Chance
from hmnet_ros.simulation.mesh import Mesh, Paint, both, plain
from hmnet_ros.simulation.scene import Body
from hmnet_ros.simulation.shapes import ANY_TEXTURE, mottled
from hmnet_ros.simulation.textures import Textures

LANE_M = 3.3
_FAR_M = 400.0
_BUILT_UP_M = 90.0


def _tiled(paint: Paint, u_m: float, v_m: float, tile_m: float) -> Paint:
    return paint._replace(repeat_u=u_m / tile_m, repeat_v=v_m / tile_m)


def street(
    chance: Chance,
    textures: Textures,
    camera: Camera,
    edges: tuple[float, float],
    asphalt: float,
    travel: float,
    barriers: float,
) -> list[Body]:
    """A road and its pavements, which end at ``edges`` metres from the middle, and the land beyond.

    It is built up for ``travel`` metres more than a standing camera needs. ``barriers`` is the
    share of the plots that have a wall or a fence.
    """
    kerb, verge = edges

    def ground(half: float, y: float, level: float, most: float, *kinds: str) -> Mesh:
        paint = _tiled(
            mottled(chance, textures, level, most, *kinds),
            2 * half,
            2 * _FAR_M,
            chance.spread(4, 40),
        )
        return Mesh().floor(both(half), both(_FAR_M), y, paint)

    road = ground(kerb, -0.02, asphalt, 0.5, "clouds", "clouds", "clouds", "photo")
    _mark(road, chance, kerb, _BUILT_UP_M + travel, plain(chance.uniform(0.35, 0.9)))
    pavement = ground(
        verge, -0.04, chance.spread(0.08, 0.5), 0.8, "clouds", "clouds", "blocks", "photo"
    )
    land = ground(_FAR_M, -0.06, chance.spread(0.06, 0.5), 1, "clouds", "photo", "scraps")
    stone = plain(chance.spread(0.15, 0.7))
    for x in both(kerb):
        pavement.side(both(_FAR_M), (-0.04, 0.1), x, stone)
    parts = [(road, "road"), (pavement, "sidewalk"), (land, "vegetation")]
    for side in (-1, 1):
        if side * camera.position[0] < verge:  # or they would hide the road
            parts += _frontage(chance, textures, side, verge, _BUILT_UP_M + travel, barriers)
    parts.append((_horizon(chance, textures, camera, 170 + travel), "building"))
    return [Body(mesh.faces(), surface) for mesh, surface in parts]


def _mark(road: Mesh, chance: Chance, kerb: float, end: float, paint: Paint) -> None:
    period = chance.uniform(6, 14)
    for x in np.arange(-kerb, kerb + 0.1, LANE_M).tolist():
        if chance.happens(0.35):
            road.floor((x - 0.07, x + 0.07), both(_FAR_M), -0.01, paint)
        elif chance.happens(0.75):
            for z in np.arange(chance.random() * period - 50, end, period).tolist():
                road.floor((x - 0.07, x + 0.07), (z, z + period / 3), -0.01, paint)
    for _ in range(chance.randint(0, 6)):  # arrows, crossings, patches and shadows
        x = chance.around(kerb)
        z = chance.uniform(-20, 40)
        w = chance.spread(0.2, 2)
        d = chance.spread(0.5, 5)
        patch = chance.choice([paint, plain(chance.spread(0.02, 0.3))])
        for i in range(chance.choice([1, 1, 1, 5])):
            road.floor((x + 2 * i * w, x + (2 * i + 1) * w), (z, z + d), -0.008, patch)


def _frontage(
    chance: Chance, textures: Textures, side: int, verge: float, end: float, barriers: float
) -> list[tuple[Mesh, str]]:
    parts = []
    z, density = -_BUILT_UP_M, chance.uniform(0.2, 1.2)
    while z < end:
        length = chance.uniform(7, 26)
        height = chance.spread(3, 18)
        near = verge + chance.spread(0.5, 10)
        span = (z, z + length)
        if chance.happens(density):
            paint = mottled(
                chance,
                textures,
                chance.spread(0.1, 0.7),
                0,
                "facade",
                "facade",
                "photo",
                "photo",
                "scraps",
            )
            paint = _tiled(
                paint._replace(dark=paint.dark * chance.spread(0.04, 0.5), light=paint.light * 2.2),
                length,
                height,
                chance.spread(6, 22),
            )
            parts.append(
                (
                    Mesh().box((side * near, side * (near + 12)), (0, height), span, paint),
                    "building",
                )
            )
        if chance.happens(barriers):
            paint = _tiled(
                mottled(chance, textures, chance.spread(0.05, 0.6), 1, *ANY_TEXTURE), length, 1.5, 4
            )
            mask = textures.pick(chance, "railing") if chance.happens(0.5) else -1
            barrier = Mesh().side(
                span, (0, chance.uniform(0.6, 2)), side * verge, paint._replace(mask=mask)
            )
            parts.append((barrier, "wall" if mask < 0 else "fence"))
        z += length + chance.uniform(0, 5)
    return parts


def _horizon(chance: Chance, textures: Textures, camera: Camera, radius: float) -> Mesh:
    mesh, height = Mesh(), chance.spread(10, 110)
    x, _, z = camera.position.tolist()
    posts = [
        (x + radius * math.sin(i * math.tau / 10), z + radius * math.cos(i * math.tau / 10))
        for i in range(11)
    ]
    for (x0, z0), (x1, z1) in pairwise(posts):
        texture = textures.pick(chance, "photo", "photo", "scraps", "clouds")
        paint = Paint(
            chance.spread(0.02, 0.2),
            chance.spread(0.2, 1),
            texture,
            textures.pick(chance, "skyline"),
            1,
            height / 100,
        )
        mesh.quad([(x0, height, z0), (x1, height, z1), (x1, -1, z1), (x0, -1, z0)], paint)
    return mesh


def room(chance: Chance, textures: Textures, camera: Camera, half: float) -> list[Body]:
    """Walls ``half`` metres from the middle, and boards and clutter in front of the camera."""

    def paint() -> Paint:
        return mottled(chance, textures, chance.spread(0.1, 0.6), 1, *ANY_TEXTURE)._replace(
            repeat_u=chance.spread(1, 6), repeat_v=1
        )

    walls = Mesh()
    for place in both(half):
        walls.panel(both(half), (0, 4), place, paint()).side(both(half), (0, 4), place, paint())
    floor = Mesh().floor(both(half), both(half), -0.02, paint())
    boards = Mesh()
    for _ in range(chance.choice([0, 0, 1, 1, 2, 3])):
        distance, bearing = chance.spread(1, 5), camera.angles[0] + chance.around(0.4)
        centre = camera.position + distance * np.array(
            [math.sin(bearing), chance.around(0.2), math.cos(bearing)]
        )
        roll, turn = chance.gauss(0, 0.3), bearing + chance.around(0.7)
        level, up = np.array([math.cos(turn), 0, -math.sin(turn)]), np.array([0, 1.0, 0])
        u = (level * math.cos(roll) + up * math.sin(roll)) * distance * chance.spread(0.1, 0.6)
        v = (up * math.cos(roll) - level * math.sin(roll)) * distance * chance.spread(0.1, 0.5)
        texture = textures.pick(
            chance, "markers", "markers", "blocks", "lattice", "photo", "scraps"
        )
        corners = [tuple(centre + a * u + b * v) for a, b in ((-1, 1), (1, 1), (1, -1), (-1, -1))]
        boards.quad(corners, Paint(chance.spread(0.02, 0.2), chance.uniform(0.4, 1), texture))
    for _ in range(chance.choice([0, 10, 25, 50])):  # things on shelves and walls
        distance, bearing = chance.uniform(2, half), camera.angles[0] + chance.around(0.7)
        x, y, z = (
            camera.position
            + distance * np.array([math.sin(bearing), chance.around(0.5), math.cos(bearing)])
        ).tolist()
        wide, high = (distance * chance.spread(0.012, 0.1) for _ in range(2))
        thing = mottled(chance, textures, chance.spread(0.015, 0.9), 1, *ANY_TEXTURE)
        if chance.happens(0.5):
            thing = thing._replace(mask=textures.pick(chance, "blob", "disc", "railing"))
        boards.box((x - wide, x + wide), (y - high, y + high), (z - wide, z + wide), thing)
    boards.floor(both(half), both(half), 4, paint())  # the ceiling
    return [
        Body(walls.faces(), "wall"),
        Body(floor.faces(), "sidewalk"),
        Body(boards.faces(), "background"),
    ]
