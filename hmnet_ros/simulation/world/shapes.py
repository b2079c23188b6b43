"""Random cars, people and things that are neither. Each stands on the origin and faces +z."""

from __future__ import annotations

import math
from collections.abc import Callable

from hmnet_ros.common.rng import Rng
from hmnet_ros.simulation.world.mesh import (
    NO_MOTION,
    Faces,
    Mesh,
    Paint,
    Point,
    Ring,
    both,
    oval,
    plain,
    rectangle,
)
from hmnet_ros.simulation.world.textures import Textures

Shape = Callable[[Rng, Textures], Mesh]

_MESHES_PER_SHAPE = 3000
ANY_TEXTURE = ("clouds", "photo", "photo", "scraps", "blocks", "markers", "lattice")

# Length, height and belt line in metres; then where the cabin's base and its roof start and end,
# as fractions of the length from the rear.
_BODIES = (
    (4.6, 1.43, 0.92, (0.13, 0.73), (0.29, 0.57)),  # saloon
    (4.0, 1.48, 0.94, (0.02, 0.77), (0.14, 0.58)),  # hatchback
    (4.6, 1.50, 0.93, (0.02, 0.73), (0.10, 0.57)),  # estate
    (4.5, 1.70, 1.10, (0.02, 0.74), (0.10, 0.58)),  # SUV
    (4.9, 1.98, 1.20, (0.00, 0.87), (0.03, 0.72)),  # van
    (5.1, 1.78, 1.15, (0.35, 0.77), (0.39, 0.65)),  # pickup
)


class MeshCache:
    """Reuses a fixed set of meshes per shape, as building one costs more than rendering it."""

    def __init__(self, textures: Textures) -> None:
        self.textures = textures
        self._built: dict[tuple[Shape, int], Faces] = {}

    def pick(self, shape: Shape, rng: Rng) -> Faces:
        number = rng.randrange(_MESHES_PER_SHAPE)
        if (shape, number) not in self._built:
            mesh_rng = Rng(f"{self.textures.split} {shape.__name__} {number}")
            self._built[shape, number] = shape(mesh_rng, self.textures).faces()
        return self._built[shape, number]


def mottled(rng: Rng, textures: Textures, level: float, max_contrast: float, *kinds: str) -> Paint:
    """Paint with a reflectance near ``level``, varied by a texture of one of these kinds."""
    contrast, repeat = max_contrast * rng.random() ** 0.7, rng.log_uniform(0.1, 1)
    texture = textures.pick(rng, *kinds)
    return Paint(
        level * (1 - contrast),
        level * (1 + 2 * contrast),
        texture,
        -1,
        repeat,
        repeat,
        rng.random(),
    )


def car(rng: Rng, textures: Textures) -> Mesh:
    length, height, belt, base, roof = rng.choices(_BODIES, (4, 4, 2, 4, 1.5, 1))[0]
    length, half = length * rng.uniform(0.92, 1.06), rng.uniform(0.82, 0.97)
    level = rng.uniform(0.6, 1.1) if rng.bernoulli(0.4) else rng.log_uniform(0.03, 0.6)
    paint = mottled(rng, textures, level, 0.5, "clouds", "photo")
    glass = mottled(rng, textures, rng.log_uniform(0.015, 0.2), 0.9, "clouds", "photo")
    sill = rng.uniform(0.18, 0.3)
    mesh = Mesh()

    def along(*fractions: float) -> tuple[float, float]:
        return (fractions[0] - 0.5) * length, (fractions[1] - 0.5) * length

    def section(fraction: float, top: float, width: float) -> Ring:
        z, x = (fraction - 0.5) * length, half * width
        right = [(x * 0.96, sill, z), (x, top * 0.75, z), (x * 0.9, top, z)]
        return [*right, *((-x, y, z) for x, y, z in reversed(right))]

    tail, nose = belt * rng.uniform(0.8, 0.98), belt * rng.uniform(0.62, 0.85)
    stations = [
        (0, tail, 0.86),
        (0.06, belt, 1),
        (base[1], belt, 1),
        (0.94, (belt + nose) / 2, 0.98),
        (1, nose, 0.8),
    ]
    mesh.loft([section(*station) for station in stations], paint)
    for fraction, top, width in (stations[0], stations[-1]):
        z, x = (fraction - 0.5) * length, half * width
        mesh.panel(both(x * 0.97), (sill, top), z, paint)
        mesh.panel(both(x * 0.95), (sill, sill + rng.uniform(0.05, 0.25)), z * 1.004, plain(0.03))
        mesh.panel(both(x * 0.5), (top - 0.22, top - 0.05), z * 1.004, rng.choice([paint, glass]))
        mesh.panel(both(0.24), (sill + 0.14, sill + 0.27), z * 1.008, plain(rng.uniform(0.3, 1)))
        lamp = plain(rng.log_uniform(0.05, 2.0))
        for sign in (-1, 1):
            mesh.panel((sign * x * 0.55, sign * x * 0.97), (top - 0.2, top - 0.03), z * 1.004, lamp)

    lower = rectangle(both(half * 0.9), along(*base), belt - 0.02)
    upper = rectangle(both(half * 0.7), along(*(f + rng.around(0.02) for f in roof)), height)
    mesh.loft([upper, lower], paint).quad(upper, paint)
    for i in range(4):  # left side, windscreen, right side, rear window
        wall = [upper[i - 1], upper[i], lower[i], lower[i - 1]]
        pillar = rng.uniform(0.005, 0.03)
        for span in [(0.06, 0.94)] if i % 2 else [(0.07, 0.5 - pillar), (0.5 + pillar, 0.93)]:
            mesh.quad(_pane(wall, span), glass)

    radius, tyre = rng.uniform(0.3, 0.38), textures.pick(rng, "wheel")
    wheel = Paint(0.015, rng.log_uniform(0.1, 0.9), tyre, textures.pick(rng, "disc"))
    for z in along(0.19, 0.81):
        for sign in (-1, 1):
            mesh.side((z - radius, z + radius), (0, 2 * radius), sign * (half + 0.01), wheel)
            mesh.panel((sign * (half - 0.24), sign * half), (0, radius), z, plain(0.015))
    return mesh


def lorry(rng: Rng, textures: Textures) -> Mesh:
    """A box van, a lorry or a bus."""
    size = rng.random()
    length, height, half = 5.5 + 7 * size, 2.4 + 1.4 * size, 1 + 0.27 * size**0.5
    paint = mottled(rng, textures, rng.log_uniform(0.04, 0.9), 0.7, "clouds", "photo", "facade")
    floor, (rear, front) = 0.4 + 0.5 * rng.random() * size, both(length / 2)
    mesh = Mesh().box(both(half), (floor, height), (rear, front), paint)
    mesh.box(both(half * 0.9), (0.25, floor), (rear + 0.2, front), plain(0.02))
    mesh.panel(both(half * 0.9), (height * 0.5, height * 0.8), front + 0.01, plain(0.05))
    tyre, disc = textures.pick(rng, "wheel"), textures.pick(rng, "disc")
    wheel, diameter = Paint(0.015, rng.log_uniform(0.1, 0.9), tyre, disc), 0.7 + 0.3 * size
    for sign in (-1, 1):
        lamp = (sign * half * 0.7, sign * half * 0.95), (floor + 0.05, floor + 0.25)
        for z in both(length * 0.33):
            mesh.panel(*lamp, z * 1.53, plain(rng.log_uniform(0.05, 2.0)))
            mesh.side(
                (z - diameter / 2, z + diameter / 2), (0, diameter), sign * (half + 0.01), wheel
            )
            mesh.panel((sign * (half - 0.35), sign * half), (0, 0.5), z, plain(0.015))
    return mesh


def _pane(wall: Ring, span: tuple[float, float]) -> Ring:
    """A part of a cabin's wall, lifted slightly off it."""

    def mix(a: Point, b: Point, share: float) -> Point:
        return (
            a[0] + (b[0] - a[0]) * share,
            a[1] + (b[1] - a[1]) * share,
            a[2] + (b[2] - a[2]) * share,
        )

    places = ((span[0], 0.12), (span[1], 0.12), (span[1], 0.92), (span[0], 0.92))
    points = (mix(mix(wall[0], wall[1], u), mix(wall[3], wall[2], u), v) for u, v in places)
    return [(x * 1.015, y + 0.015, z * 1.005) for x, y, z in points]


def pedestrian(rng: Rng, textures: Textures) -> Mesh:
    def cloth() -> Paint:
        return mottled(rng, textures, rng.log_uniform(0.025, 0.8), 0.7, "clouds", "photo", "scraps")

    top, trousers, skin = cloth(), cloth(), plain(rng.uniform(0.12, 0.6))
    hair = plain(rng.log_uniform(0.02, 0.3))
    girth = rng.uniform(0.9, 1.35)
    stride = rng.uniform(0.2, 0.38)
    mesh = Mesh()

    def part(paint: Paint, depth: float, *joints: tuple[float, float, float, float, float]) -> None:
        """Joints are x, y, z, radius, and the forward swing."""
        rings = [oval((x, y, z), r, r * depth, 6 if depth < 1 else 5) for x, y, z, r, _ in joints]
        mesh.loft(rings, paint, [(0.0, 0.0, joint[-1]) for joint in joints])

    hem = (rng.uniform(0.5, 0.75), 0.24) if rng.bernoulli(0.25) else (0.88, 0.18)
    trunk = ((1.52, 0.04), (1.44, 0.2), (1.12, 0.17), hem)
    part(top, 0.7, *((0, y, 0, radius * girth, 0) for y, radius in trunk))
    part(skin, 1.15, (0, 1.49, 0.01, 0.045, 0), (0, 1.57, 0.02, 0.082, 0), (0, 1.66, 0.02, 0.09, 0))
    part(
        hair,
        1.15,
        (0, rng.uniform(1.45, 1.65), -0.02, 0.095, 0),
        (0, 1.71, 0, 0.085, 0),
        (0, 1.76, 0, 0.02, 0),
    )
    sleeves, shins = rng.choice([top, top, skin]), rng.choice([trousers] * 4 + [skin])
    for sign in (-1, 1):
        step, x = sign * stride, sign * rng.uniform(0.09, 0.15)
        knee, ankle = (x, 0.5, 0.05, 0.075 * girth, step * 0.6), (x, 0.08, -0.04, 0.052, step)
        part(trousers, 1, (sign * 0.09, 0.95, 0, 0.1 * girth, 0), knee)
        part(shins, 1, knee, ankle)
        part(hair, 2.2, ankle, (x, 0, 0.03, 0.06, step))
        x, bend = sign * (0.2 * girth + rng.uniform(0.02, 0.09)), rng.random() ** 3
        elbow = (x, 1.13, -0.02, 0.05 * girth, -step * 0.35)
        part(top, 1, (sign * 0.19 * girth, 1.44, 0, 0.058 * girth, 0), elbow)
        part(
            sleeves,
            1,
            elbow,
            (x * (1 - bend / 2), 0.8 + 0.45 * bend, 0.05 + 0.25 * bend, 0.035, -step * 0.7),
        )
    if rng.bernoulli(0.25):
        mesh.box(both(0.15), (1.0, 1.42), (-0.3, -0.1), cloth())
    return mesh


def animal(rng: Rng, textures: Textures) -> Mesh:
    coat = mottled(rng, textures, rng.log_uniform(0.03, 0.8), 0.8, "clouds", "scraps")
    back, half = rng.uniform(0.35, 1.0), rng.uniform(0.3, 0.7)
    mesh = Mesh().box(both(half / 3), (back * 0.55, back), both(half), coat)
    mesh.box(both(half / 5), (back * 0.9, back * 1.3), (half * 0.8, half * 1.5), coat)
    for x in both(half / 4):
        for z in both(half * 0.8):
            leg = [oval((x, y, z), half / 8, half / 8, 4) for y in (back * 0.6, 0)]
            mesh.loft(leg, coat, [NO_MOTION, (0, 0, math.copysign(back / 4, x * z))])
    return mesh


def crates(rng: Rng, textures: Textures) -> Mesh:
    """A box, or a heap of them, from the size of a bin to that of a skip."""
    mesh, size = Mesh(), rng.log_uniform(0.3, 1.5)
    for _ in range(rng.choice([1, 1, 1, 2, 4])):
        paint = mottled(rng, textures, rng.log_uniform(0.04, 0.9), 1, *ANY_TEXTURE)
        x, y, z = (size * rng.log_uniform(0.3, 1.2) for _ in range(3))
        offset = rng.around(size / 2)
        mesh.box((offset - x, offset + x), (0, 2 * y), both(z), paint)
    return mesh


def vase(rng: Rng, textures: Textures) -> Mesh:
    """Something round that may sway: a bollard, a barrel, a cone or a machine's arm."""
    paint = mottled(rng, textures, rng.log_uniform(0.04, 0.9), 1, *ANY_TEXTURE)
    height, girth, joints = rng.uniform(0.5, 2.4), rng.log_uniform(0.07, 0.5), rng.randint(1, 3)
    lean = rng.choice([0, 0, 0.5])
    shares = [i / joints for i in range(joints + 1)]
    radii = [girth * rng.uniform(0.5, 1.1) for _ in shares]
    rings = [
        oval((rng.around(lean), s * height, 0), r, r, 7) for s, r in zip(shares, radii, strict=True)
    ]
    return Mesh().loft(rings, paint, [(lean * s, 0, 0) for s in shares])


def flat(rng: Rng, textures: Textures) -> Mesh:
    """A flat distractor, which keeps a model from learning that every billboard is an object."""
    paint = mottled(rng, textures, rng.log_uniform(0.08, 0.7), 1, *ANY_TEXTURE)
    mask = textures.pick(rng, "blob", "blob", "disc", "skyline")
    if textures.billboards["car"] and rng.bernoulli(0.12):
        mask = rng.choice(textures.billboards["car"]).mask
    half, height, lift = rng.log_uniform(0.2, 1.8), rng.log_uniform(0.5, 2.2), rng.random() ** 4 * 3
    return Mesh().panel(
        both(half), (lift, lift + height), 0, paint._replace(mask=mask, repeat_u=0.6, repeat_v=0.6)
    )


def tree(rng: Rng, textures: Textures) -> Mesh:
    leaves = mottled(
        rng, textures, rng.log_uniform(0.04, 0.4), 1, "clouds", "clouds", "scraps", "photo"
    )
    trunk = rng.uniform(1.5, 3.5) if rng.bernoulli(0.55) else -0.3
    half, height, sway = rng.log_uniform(0.6, 3), rng.log_uniform(1.2, 7), rng.uniform(0.02, 0.15)
    mesh = Mesh()
    if trunk > 0:
        radius = rng.uniform(0.08, 0.25)
        mesh.loft(
            [oval((0, y, 0), radius, radius, 4) for y in (trunk + height / 2, 0)],
            plain(leaves.dark + 0.02),
        )
    for x, z in ((half, 0.0), (0.0, half)):
        crown = [(-x, trunk + height, -z), (x, trunk + height, z), (x, trunk, z), (-x, trunk, -z)]
        paint = leaves._replace(mask=textures.pick(rng, "blob"), repeat_u=0.7, repeat_v=0.7)
        mesh.quad(crown, paint, [(sway, 0, sway)] * 2 + [NO_MOTION] * 2)
    return mesh


def pole(rng: Rng, textures: Textures) -> Mesh:
    radius, height = rng.uniform(0.04, 0.14), rng.uniform(2.5, 8)
    rings = [oval((0, y, 0), radius, radius, 4) for y in (height, 0)]
    return Mesh().loft(rings, mottled(rng, textures, rng.log_uniform(0.03, 0.7), 0.3, "clouds"))


def sign(rng: Rng, textures: Textures) -> Mesh:
    half, height = rng.log_uniform(0.25, 0.9), rng.uniform(1.2, 3)
    face = mottled(rng, textures, rng.uniform(0.2, 0.7), 1, "scraps", "blocks", "photo")
    face = face._replace(mask=textures.pick(rng, "disc") if rng.bernoulli(0.4) else -1)
    post = [oval((0, y, 0), 0.04, 0.04, 4) for y in (height, 0)]
    return (
        Mesh()
        .loft(post, plain(0.2))
        .panel(both(half), (height, height + rng.uniform(0.5, 1.1)), 0, face)
    )


def billboard(rng: Rng, textures: Textures, name: str) -> Mesh:
    """A photograph of a car or a pedestrian, standing upright."""
    texture, mask, aspect = rng.choice(textures.billboards[name])
    height = 1.55 if name == "car" else 1.75
    half = rng.sign() * aspect * height / 2 * rng.uniform(0.88, 1.12)
    paint = Paint(rng.uniform(0, 0.05), rng.uniform(0.4, 1.1), texture, mask)
    return Mesh().panel(both(half), (0, height), 0, paint)
