"""With `pytest -s`, the first test prints the figures of docs/measurements.md."""

from itertools import islice
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from hmnet_ros.cli.simulate import SimulationOptions
from hmnet_ros.geometry.boxes3d import backproject
from hmnet_ros.geometry.camera_model import CameraModel
from hmnet_ros.simulation.world.scene import CLASSES

SENSOR = 346, 260


def camera_model(focal, k1=0.0):
    k = np.array([[focal, 0, 172.5], [0, focal, 129.5], [0, 0, 1]])
    fields = {"k": k.ravel(), "d": [k1, -k1 / 3, 0, 0, 0], "r": [0] * 9, "p": [0] * 12}
    return CameraModel(
        SimpleNamespace(width=346, height=260, distortion_model="plumb_bob", **fields), SENSOR
    )


def errors(seed, count):
    """For each object mostly in view: the relative errors of distance and position, and size."""
    for drive in islice(SimulationOptions(seed=seed, rig="drive").sequences(), count):
        scene, view = drive.scene, drive.scene.render(0)
        seen = np.flatnonzero(view.visible > 0.2)
        boxes, names = view.boxes[seen].clip(0, SENSOR * 2), np.take(CLASSES, scene.class_ids[seen])
        boxes3d = backproject(boxes, names, view.depth_m, camera_model(scene.camera.focal))
        for i, box, box3d in zip(seen, boxes, boxes3d, strict=True):
            if view.visible[i] >= 0.7:
                found, true = np.array(box3d.centre_m), view.centres_m[i]
                gaps = np.linalg.norm(found) - np.linalg.norm(true), np.linalg.norm(found - true)
                yield *(np.abs(gaps) / np.linalg.norm(true)), min(box[2:] - box[:2])


def test_boxes_on_generated_drives_lie_within_a_tenth_of_their_distance():
    distance, centre, side = np.array(list(errors(9000, 100))).T
    for name, error in (
        ("distance", distance),
        ("of 10 px", distance[side >= 10]),
        ("position", centre),
    ):
        print(name, len(error), np.quantile(error, [0.5, 0.95, 1]).round(3), (error > 0.1).sum())
    assert len(distance) > 200
    assert distance[side >= 10].max() < 0.1
    assert np.quantile(centre, 0.98) < 0.1


def test_distortion_is_allowed_for():
    k, d = np.array([[230, 0, 172.5], [0, 230, 129.5], [0, 0, 1]]), np.array([-0.36, 0.12, 0, 0])
    sides = np.array([(-6.3, 0.5, 10), (-6, -0.4, 10), (-5.7, 0.5, 10), (-6, 1.4, 10)])
    seen = cv2.projectPoints(sides, np.zeros(3), np.zeros(3), k, d)[0][:, 0] + 0.5
    box, wall = [*seen.min(0), *seen.max(0)], np.full(SENSOR[::-1], 10, np.float32)
    (allowed,), (ignored,) = (
        backproject([box], ["person"], wall, camera_model(230, k1)) for k1 in (-0.36, 0)
    )
    assert allowed.centre_m == pytest.approx((-6.1, 0.5, 10.2), abs=0.05)
    assert allowed.size_m[:2] == pytest.approx((0.52, 1.8), abs=0.05)
    assert ignored.centre_m[0] > -5.6


def test_a_half_hidden_object_keeps_its_own_depth_and_one_without_any_is_left_out():
    depth_m = np.full(SENSOR[::-1], np.inf, np.float32)
    depth_m[100:140, 150:190], depth_m[90:180, 120:176] = 30, 8
    boxes = [(150, 100, 190, 140), (120, 90, 176, 180), (0, 0, 20, 20), (np.nan, 0, 9, 9)]
    far, near, *nothing = backproject(boxes, ["person"] * 4, depth_m, camera_model(250))
    assert (round(far.centre_m[2]), round(near.centre_m[2]), nothing) == (30, 8, [None, None])


@pytest.mark.parametrize(("width_m", "thickness_m"), [(0.7, 1.9), (1.9, 0.7)])
def test_a_rider_is_long_from_behind_and_thin_from_the_side(width_m, thickness_m):
    box = 173 - 12.5 * width_m, 110, 173 + 12.5 * width_m, 155
    (rider,) = backproject(
        [box], ["rider"], np.full(SENSOR[::-1], 10, np.float32), camera_model(250)
    )
    assert rider.size_m == pytest.approx((width_m, 1.8, thickness_m), abs=0.02)
