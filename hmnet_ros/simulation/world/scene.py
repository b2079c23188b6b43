"""A world of moving faces, and what a camera sees of it at any instant."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hmnet_ros.geometry.boxes import area
from hmnet_ros.simulation import rasteriser
from hmnet_ros.simulation.world.camera import MovingCamera, Vector
from hmnet_ros.simulation.world.mesh import NO_MOTION, Faces, Point

CLASSES = ("car", "pedestrian")
"""The classes of the objects that get a box."""
_BOXED = ("car", "person")
SURFACES = (
    "background", "building", "fence", "person", "pole", "road",
    "sidewalk", "vegetation", "car", "wall", "traffic sign",
)  # fmt: skip
"""The values of a class mask, in DSEC-Semantic's order."""


class Body(NamedTuple):
    """Faces in the world at time zero, and how they move."""

    faces: Faces
    surface: str
    velocity: Point = NO_MOTION
    rhythm: tuple[float, float] = (0.0, 0.0)
    """Angular frequency and phase of the faces' swing."""
    boxed: bool = False
    """Whether it gets a box although it is of none of ``CLASSES``, as a tracker's target may."""

    @property
    def is_object(self) -> bool:
        return self.boxed or self.surface in _BOXED


@dataclass(frozen=True)
class View:
    """One rendered instant. Row ``i`` of ``boxes`` and ``visible`` is the object of track i + 1."""

    brightness: NDArray[np.float32]
    boxes: NDArray[np.float64]
    """(objects, 4): around the whole object, with its hidden parts, not clipped to the image."""
    visible: NDArray[np.float64]
    """The share of the object that is neither hidden nor outside the image."""
    centres_m: NDArray[np.float64]
    """The middle of each object's bounds, in the optical frame."""
    tracks: NDArray[np.int32]
    """The track at each pixel; 0 for none."""
    surfaces: NDArray[np.uint8]
    """An index into ``SURFACES`` at each pixel."""
    depth_m: NDArray[np.float32]
    """Along the optical axis; infinite for the sky."""


class Scene:
    """Bodies lit by a sun and a sky, in front of a camera."""

    def __init__(
        self,
        bodies: list[Body],
        camera: MovingCamera,
        atlas: NDArray[np.uint8],
        sun: Vector,
        sky: float,
    ) -> None:
        self.camera, self._atlas, self._sky = camera, atlas, sky
        bodies = sorted(bodies, key=lambda body: not body.is_object)
        classes = {surface: i for i, surface in enumerate(_BOXED)}
        self.class_ids = np.array([classes.get(b.surface, -1) for b in bodies if b.is_object], int)
        sizes = np.array([len(body.faces.corners) for body in bodies])
        objects = len(self.class_ids)
        self._object_starts = (np.cumsum(sizes) - sizes)[:objects]
        self._object_faces = sizes[:objects].sum()
        self._corners, self._swing, self._paint = map(
            np.concatenate, zip(*(body.faces for body in bodies), strict=True)
        )
        self._velocity = np.repeat([body.velocity for body in bodies], sizes, axis=0)[:, None]
        self._rhythm = np.repeat([body.rhythm for body in bodies], sizes, axis=0).T[..., None, None]
        # Each of these ends with the sky's entry, which face -1 selects.
        tracks = [i + 1 if i < objects else 0 for i in range(len(bodies))]
        self._tracks = np.append(np.repeat(tracks, sizes), 0).astype(np.int32)
        surfaces = [SURFACES.index(body.surface) for body in bodies]
        self._surfaces = np.append(np.repeat(surfaces, sizes), 0).astype(np.uint8)
        self._light(sun)

    def _light(self, sun: Vector) -> None:
        """``sun`` points at the sun, and its length is the share of the light that is direct."""
        c = self._corners
        normal = np.cross(c[:, 2] - c[:, 0], c[:, 3] - c[:, 1])
        normal /= np.linalg.norm(normal, axis=1, keepdims=True) + 1e-12
        normal *= np.sign((normal * (self.camera.position - c[:, 0])).sum(1, keepdims=True))
        ambient = (1 - np.linalg.norm(sun)) * (0.8 + 0.3 * normal[:, 1])
        self._paint[:, :2] *= (ambient + 1.5 * np.maximum(normal @ sun, 0))[:, None]

    def render(self, t: float) -> View:
        """The view ``t`` seconds after the start."""
        camera = self.camera
        frequency, phase = self._rhythm
        world = self._corners + self._velocity * t + self._swing * np.sin(frequency * t + phase)
        corners = camera.to_optical(world, t)
        nearest, nearness, forms, covered = rasteriser.rasterise(
            corners,
            self._paint,
            self._tracks,
            self._atlas,
            camera.intrinsics,
            camera.width,
            camera.height,
        )
        tracks = self._tracks.take(nearest[0])
        points = camera.project(corners[: self._object_faces]).reshape(-1, 2)
        starts = 4 * self._object_starts
        boxes = np.hstack(
            [np.minimum.reduceat(points, starts), np.maximum.reduceat(points, starts)]
        )
        places = world[: self._object_faces].reshape(-1, 3)
        middles = (np.minimum.reduceat(places, starts) + np.maximum.reduceat(places, starts)) / 2
        in_image = area(np.clip(boxes, 0, [camera.width, camera.height] * 2)) / np.maximum(
            area(boxes), 1e-9
        )
        shown = np.bincount(tracks[tracks > 0], minlength=len(covered)) / np.maximum(covered, 1)
        with np.errstate(divide="ignore"):
            depth_m = 1 / nearness[0]
        brightness = rasteriser.shade(nearest, forms, self._paint, self._atlas, self._sky)
        return View(
            brightness,
            boxes,
            shown[1:] * in_image,
            camera.to_optical(middles, t),
            tracks,
            self._surfaces.take(nearest[0]),
            depth_m,
        )
