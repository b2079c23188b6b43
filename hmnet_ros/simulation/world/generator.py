"""Random scenes: a backdrop, a camera, and traffic placed where that camera can see it."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from hmnet_ros.common.rng import Rng
from hmnet_ros.simulation.world import backdrop, shapes
from hmnet_ros.simulation.world.backdrop import LANE_M
from hmnet_ros.simulation.world.camera import RIGS, Vector, mount
from hmnet_ros.simulation.world.mesh import Faces, Mesh, Paint, both, yaw_matrix
from hmnet_ros.simulation.world.scene import Body, Scene
from hmnet_ros.simulation.world.shapes import MeshCache, Shape
from hmnet_ros.simulation.world.textures import Textures

_SCENERY: tuple[tuple[Shape, str], ...] = (
    (shapes.tree, "vegetation"),
    (shapes.tree, "vegetation"),
    (shapes.pole, "pole"),
    (shapes.sign, "traffic sign"),
    (shapes.crates, "background"),
    (shapes.vase, "background"),
    (shapes.flat, "background"),
)
_FURNITURE = _SCENERY[1:4]
_GROUND = ("road", "sidewalk")
_DISTRACTORS: tuple[Shape, ...] = (
    shapes.crates,
    shapes.flat,
    shapes.flat,
    shapes.vase,
    shapes.animal,
)


class _Spot(NamedTuple):
    """A place on the ground, and a time at which the camera sees it."""

    place: Vector
    t: float


class _Pose(NamedTuple):
    """A body passes its spot with this heading and speed."""

    spot: _Spot
    heading: float
    speed: float
    scale: float


class SceneGenerator:
    """Makes one scene for each seed. Generators of different splits share no scene or shape."""

    def __init__(self, textures: Textures) -> None:
        self._meshes = MeshCache(textures)

    def generate(
        self,
        seed: int,
        sensor: tuple[int, int] = (346, 260),
        rig: str | None = None,
        duration_s: float = 0.3,
        window: tuple[int, int] | None = None,
        lens: float = 0.0,
        people: int = 1,
        furniture: int = 0,
        box_all: bool = False,
        queues: bool = False,
    ) -> Scene:
        """A scene whose traffic is in view during ``duration_s``.

        Args:
            seed: The same seed and arguments give the same scene.
            sensor: The sensor's width and height in pixels.
            rig: One of ``RIGS``, or None for a random one.
            duration_s: How long the scene will be filmed.
            window: If given, only a random crop of this width and height is rendered.
            lens: The focal length divided by the sensor's width, or 0 for a random one.
            people: A factor on the number of pedestrians outdoors. Above 1, some come close.
            furniture: Up to this many poles, signs and trees are added, and more fences with them.
            box_all: Give distractors and scenery boxes too, with the class id -1.
            queues: Fill the lanes near the camera with rows of cars and lorries.
        """
        rng = Rng(f"{self._meshes.textures.split} {seed}")
        rig = rig or rng.choices(list(RIGS), list(RIGS.values()))[0]
        builder = _SceneBuilder(self._meshes, rng, rig, sensor, duration_s, window, lens)
        if queues and rig != "indoor":
            builder.add_queues()
        return builder.build(people, furniture, box_all)


class _SceneBuilder:
    """Builds one scene from the arguments of :meth:`SceneGenerator.generate`.

    A seed must keep giving the same scene, so the order of the random draws must not change.
    """

    def __init__(
        self,
        meshes: MeshCache,
        rng: Rng,
        rig: str,
        sensor: tuple[int, int],
        duration_s: float,
        window: tuple[int, int] | None,
        lens: float,
    ) -> None:
        self.meshes, self.textures = meshes, meshes.textures
        self.rng, self.rig = rng, rig
        self.duration_s = duration_s
        self.generator = np.random.default_rng(rng.child_seed())
        # Metres from the road's middle to its edge, and to the pavement's outer edge.
        self.kerb = LANE_M * rng.randint(2, 6) / 2
        self.verge = self.kerb + rng.uniform(2, 7)
        self.asphalt = rng.log_uniform(0.04, 0.35)
        self.camera = mount(rig, rng, *sensor, self.kerb, lens)
        self.zoom = sensor[0] / 346
        if window is not None:
            spare_x, spare_y = (sensor[0] - window[0]) / 2, (sensor[1] - window[1]) / 2
            offset = rng.around(spare_x), rng.triangular(-spare_y, spare_y, -spare_y / 4)
            self.camera = replace(
                self.camera, width=window[0], height=window[1], principal_offset=offset
            )
        elevation, direct = rng.uniform(0.35, 1.4), max(0.0, rng.uniform(-0.2, 0.8))
        ahead = np.array([0, math.sin(elevation), math.cos(elevation)])
        self.sun = direct * ahead @ yaw_matrix(rng.around(math.pi))
        self.bodies: list[Body] = []
        # The start, velocity and radius of everything that a new body must stay clear of.
        self.occupied = [(self.camera.position, self.camera.velocity, 1.0)]
        self.times = np.linspace(0, duration_s, 2 + int(duration_s * 4))[:, None]

    def build(self, people: int, furniture: int, box_all: bool) -> Scene:
        rng, indoor = self.rng, self.rig == "indoor"
        crowd = 1 + self.duration_s / 2

        def count(max_count: int) -> int:
            return round(rng.randint(0, max_count) * crowd)

        if not indoor:
            self._add_cars(count(7) + rng.bernoulli(0.8))
        if rng.bernoulli(0.3 if indoor else 0.85):
            self._add_pedestrians(count(1) + 1 if indoor else (count(5) + 1) * people)
        if people > 1 and not indoor and rng.bernoulli(0.4):
            self._add_pedestrians(count(1) + 1, near=True)
        self._add_distractors(count(6))
        self._add_scenery(count(20))
        if furniture and not indoor:
            self._add_furniture(count(furniture))
        if box_all:
            self.bodies = [body._replace(boxed=body.surface not in _GROUND) for body in self.bodies]
        if indoor:
            self.bodies += backdrop.room(rng, self.textures, self.camera, self.verge)
        else:
            travel = float(np.linalg.norm(self.camera.velocity)) * int(self.duration_s)
            edges, barriers = (self.kerb, self.verge), min(0.3 + 0.06 * furniture, 0.75)
            self.bodies += backdrop.street(
                rng, self.textures, self.camera, edges, self.asphalt, travel, barriers
            )
        return Scene(
            self.bodies, self.camera, self.textures.atlas, self.sun, rng.log_uniform(0.3, 2)
        )

    def _spots(
        self, count: int, reach: float, pixels_per_metre: tuple[float, float]
    ) -> Iterator[_Spot]:
        """Visible places within ``reach`` metres of the road's middle.

        ``pixels_per_metre`` limits their scale in the image, and so their distance.
        """
        camera, tries = self.camera, 300
        nearest, farthest = (
            camera.focal / self.zoom / scale for scale in reversed(pixels_per_metre)
        )
        for t in np.linspace(0, self.duration_s, 2 * math.ceil(self.duration_s) + 1)[1::2].tolist():
            distance = nearest * (farthest / nearest) ** self.generator.random(tries) ** 0.7
            bearing = camera.angles[0] + self.generator.uniform(-0.8, 0.8, tries)
            eye = camera.position + camera.velocity * t
            along = np.sqrt(np.maximum(distance**2 - eye[1] ** 2, 0))
            x, z = eye[0] + along * np.sin(bearing), eye[2] + along * np.cos(bearing)
            spots = np.column_stack([x, np.full(tries, 0.9), z])
            pixels = camera.project(camera.to_optical(spots, t))
            good = ((pixels > 0) & (pixels < (camera.width, camera.height))).all(1)
            good &= (abs(x) < reach) & (along > 0)
            if self.rig == "indoor":
                good &= abs(spots[:, 2]) < reach
            for spot in spots[good][: math.ceil(count / math.ceil(self.duration_s))]:
                yield _Spot(spot * (1, 0, 1), t)

    def add_queues(self) -> None:
        """Rows that keep pace with the camera, and parked ones at the kerbs."""
        rng, (x, _, z), pace = self.rng, self.camera.position, float(self.camera.velocity[2])
        lanes = np.arange(LANE_M / 2 - self.kerb, self.kerb, LANE_M).tolist()
        for across in [*lanes, *both(self.kerb + 0.6)]:
            if abs(across - x) > 9 or rng.bernoulli(0.3):
                continue
            own_lane, max_gap = abs(across - x) < 2, rng.log_uniform(2, 16)
            heading, speed = rng.choice([0, 0, 0, math.pi]), pace * (abs(across) < self.kerb)
            rear = z + (rng.log_uniform(2.5, 14) if own_lane else rng.uniform(-4, 10))
            while rear < z + 45:
                shape = shapes.lorry if rng.bernoulli(0.2) else shapes.car
                faces = self.meshes.pick(shape, rng)
                length = float(np.ptp(faces.corners[..., 2]))
                spot = _Spot(np.array([across + rng.around(0.4), 0, rear + length / 2]), 0)
                pose = _Pose(spot, 0, speed, rng.uniform(0.94, 1.06))
                self._place(faces, "car", pose, facing=heading + rng.gauss(0, 0.03), radius=0.6)
                rear += length + rng.uniform(1, max_gap)

    def _add_cars(self, count: int) -> None:
        rng = self.rng
        for spot in self._spots(count, self.kerb + 1.5, (4.5, 55)):
            if rng.bernoulli(0.8):
                lane = math.floor((spot.place[0] + self.kerb) / LANE_M)
                spot.place[0] = (lane + 0.5) * LANE_M - self.kerb + rng.around(0.4)
                heading = rng.choice([0, math.pi]) + rng.gauss(0, 0.04)
            else:
                heading = rng.around(math.pi)
            parked = abs(spot.place[0]) > self.kerb or rng.bernoulli(0.12)
            speed = 0.0 if parked else rng.uniform(1.5, 17)
            pose = _Pose(spot, heading, speed, rng.uniform(0.92, 1.08))
            self._add_object(shapes.car, "car", pose, photo_share=0.25)

    def _add_pedestrians(self, count: int, near: bool = False) -> None:
        rng = self.rng
        closest = 130 if self.rig in ("walk", "indoor", "street") else 75
        for spot in self._spots(count, self.verge - 0.3, (45, 150) if near else (11, closest)):
            speed = 0.0 if rng.bernoulli(0.12) else rng.uniform(0.6, 2.2)
            scale = rng.uniform(0.85, 1.1)
            pose = _Pose(spot, rng.around(math.pi), speed, scale)
            self._add_object(shapes.pedestrian, "person", pose, photo_share=0.12)

    def _add_object(self, shape: Shape, surface: str, pose: _Pose, photo_share: float) -> None:
        name, (yaw, pitch, _) = shape.__name__, self.camera.angles
        # A billboard shows its object from the side, so it is of no use from high above.
        if self.textures.billboards[name] and pitch < 0.35 and self.rng.bernoulli(photo_share):
            faces = shapes.billboard(self.rng, self.textures, name).faces()
            self._place(faces, surface, pose, facing=yaw)
        else:
            self._place(self.meshes.pick(shape, self.rng), surface, pose)

    def _add_distractors(self, count: int) -> None:
        rng = self.rng
        for spot in self._spots(count, self.verge, (5, 70)):
            shape = rng.choice(_DISTRACTORS)
            facing = self.camera.angles[0] if shape is shapes.flat else None
            speed = rng.log_uniform(0.3, 2 if self.rig == "indoor" else 12)
            faces = self.meshes.pick(shape, rng)
            pose = _Pose(spot, rng.around(math.pi), speed, rng.uniform(0.7, 1.2))
            self._place(faces, "background", pose, facing)

    def _add_scenery(self, count: int) -> None:
        rng, indoor = self.rng, self.rig == "indoor"
        reach, closest = (self.verge, 120) if indoor else (self.verge + 14, 45)
        for spot in self._spots(count, reach, (4, closest)):
            if indoor or abs(spot.place[0]) > self.kerb + 0.5:
                shape, surface = rng.choice(_SCENERY[2:] if indoor else _SCENERY)
                scale = rng.uniform(0.3, 0.8) if indoor else rng.uniform(0.7, 1.2)
                faces = self.meshes.pick(shape, rng)
                self._place(faces, surface, _Pose(spot, rng.around(math.pi), 0.0, scale))

    def _add_furniture(self, count: int) -> None:
        rng = self.rng
        spots = self._spots(4 * count, self.verge + 3, (7, 45))
        for spot in islice((s for s in spots if abs(s.place[0]) > self.kerb + 0.3), count):
            shape, surface = rng.choices(_FURNITURE, (1, 3, 3))[0]
            pose = _Pose(spot, rng.around(math.pi), 0.0, rng.uniform(0.7, 1.2))
            self._place(self.meshes.pick(shape, rng), surface, pose)

    def _place(
        self,
        faces: Faces,
        surface: str,
        pose: _Pose,
        facing: float | None = None,
        radius: float = 0,
    ) -> None:
        """Add a body, unless it would run into something.

        By default it faces its heading, and keeps others away by half its mean side.
        """
        rng, ((spot, t), heading, speed, scale) = self.rng, pose
        velocity = speed * yaw_matrix(heading)[2]
        start = spot - velocity * t
        low, high = faces.corners.min((0, 1)) * scale, faces.corners.max((0, 1)) * scale
        half_side = float(high[0] - low[0] + high[2] - low[2]) / 4
        radius = radius or (0.3 if surface == "vegetation" else half_side)
        starts, velocities, radii = map(np.array, zip(*self.occupied, strict=True))
        apart = (start - starts)[:, None] + (velocity - velocities)[:, None] * self.times
        if (np.hypot(apart[..., 0], apart[..., 2]) < radius + radii[:, None]).any():
            return
        self.occupied.append((start, velocity, radius))

        turn = yaw_matrix(heading if facing is None else facing)
        paint = faces.paint.copy()
        paint[:, :2] *= rng.log_uniform(0.7, 1.4)
        moving = speed > 0 or (surface == "vegetation" and rng.bernoulli(0.3))
        rhythm = (rng.uniform(4, 8) * moving, rng.around(math.pi if moving else 0.4))
        placed = Faces(faces.corners @ turn * scale + start, faces.swing @ turn * scale, paint)
        self.bodies.append(Body(placed, surface, tuple(velocity), rhythm))
        if speed > 0 or surface == "car":
            self._add_shadow(low, high, turn, start, velocity)

    def _add_shadow(
        self, low: Vector, high: Vector, turn: Vector, start: Vector, velocity: Vector
    ) -> None:
        direct = float(np.linalg.norm(self.sun))
        cast = -self.sun / self.sun[1] * (1, 0, 1) * high[1] * 0.7 if direct > 0.3 else np.zeros(3)
        level = self.asphalt * self.rng.uniform(0.12, 0.5)
        paint = Paint(level, level, mask=self.textures.pick(self.rng, "disc"))
        half = (high - low) / 2 + abs(turn @ cast) / 2 + 0.05
        faces = Mesh().floor(both(half[0] * 1.15), both(half[2] * 1.1), 0, paint).faces()
        faces = faces._replace(corners=faces.corners @ turn + start + cast / 2)
        ground = _GROUND[bool(abs(start[0] + cast[0] / 2) > self.kerb)]
        self.bodies.append(Body(faces, ground, tuple(velocity)))
