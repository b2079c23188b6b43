from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from hmnet_ros.errors import CalibrationError
from hmnet_ros.geometry.camera_model import CameraModel

K = np.array([[226.0, 0, 173], [0, 225, 133], [0, 0, 1]])
P = np.array([[200.0, 0, 177, 0], [0, 200, 127, 0], [0, 0, 1, 0]])
DISTORTIONS = {
    "plumb_bob": [-0.37, 0.16, 0.001, -0.002, 0],
    "rational_polynomial": [-0.3, 0.1, 0, 0, 0, 0.05, 0.01, 0],
    "equidistant": [-0.048, 0.011, -0.055, 0.021],
}


def info(model="plumb_bob", turn=(0, 0, 0), **fields):
    r = cv2.Rodrigues(np.array(turn, float))[0].ravel()
    usual = {
        "width": 346,
        "height": 260,
        "k": K.ravel(),
        "d": DISTORTIONS.get(model),
        "p": P.ravel(),
    }
    return SimpleNamespace(**usual | fields, distortion_model=model, r=r)


@pytest.mark.parametrize("model", DISTORTIONS)
@pytest.mark.parametrize("centre", [(0, 0), (-0.55, -0.35), (0.5, 0.3)])
def test_a_discs_box_is_rectified_to_where_the_projection_matrix_puts_it(model, centre):
    angles, none, d = (
        np.linspace(0, 2 * np.pi, 90),
        np.zeros(3),
        np.array(DISTORTIONS[model], float),
    )
    disc = np.column_stack([0.12 * np.cos(angles), 0.12 * np.sin(angles), angles * 0 + 1])
    disc[:, :2] += centre
    project = cv2.fisheye.projectPoints if model == "equidistant" else cv2.projectPoints
    seen = project(disc[:, None], none, none, K, d)[0][:, 0] + 0.5
    calibration = info(model, turn=(0.02, -0.03, 0.01))
    ideal = disc @ (P[:, :3] @ calibration.r.reshape(3, 3)).T
    ideal = ideal[:, :2] / ideal[:, 2:] + 0.5
    (box,) = CameraModel(calibration, (346, 260)).rectified([*seen.min(0), *seen.max(0)])
    assert box == pytest.approx([*ideal.min(0), *ideal.max(0)], abs=1)


def test_without_distortion_or_a_projection_boxes_stay_and_none_give_none():
    camera = CameraModel(info("", d=[], p=np.zeros(12)), (346, 260))
    assert camera.rectified([[10, 20, 50, 60]]) == pytest.approx(np.array([[10, 20, 50, 60]]))
    assert camera.rectified([]).shape == (0, 4)


@pytest.mark.parametrize(
    ("calibration", "cause"),
    [
        (None, "no camera_info"),
        (info(k=np.zeros(9)), "all zero"),
        (info(d=[np.nan] * 5), "not a calibration"),
        (info(width=640), "640x260 pixels, not 346x260"),
        (info("double_sphere", d=[0.1, 0.5]), "double_sphere"),
        (info("equidistant", d=[0.1] * 5), "5 coefficients"),
    ],
)
def test_a_calibration_that_cannot_serve_is_named(calibration, cause):
    with pytest.raises(CalibrationError, match=cause):
        CameraModel(calibration, (346, 260))
