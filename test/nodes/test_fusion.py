"""What Autoware's fusion takes. Needs no ROS."""

from dataclasses import replace

import pytest

from hmnet_ros.geometry.calibration import Calibration
from hmnet_ros.nodes.core.fusion import autoware_label, for_fusion, fusion_refusal

K = 226, 0, 173, 0, 225, 133, 0, 0, 1
P = 200, 0, 177, 0, 0, 200, 127, 0, 0, 0, 1, 0
CAMERA = Calibration(346, 260, "plumb_bob", (-0.3, 0.1, 0, 0, 0), K, (0,) * 9, P)
FISHEYE = replace(CAMERA, distortion_model="equidistant", d=(0.1,) * 4)


def test_a_rider_is_a_bicycle_and_what_autoware_lacks_is_unknown():
    assert list(map(autoware_label, ["Car", "rider", "pedestrian", "forklift"])) == [1, 6, 7, 0]


@pytest.mark.parametrize(
    ("camera", "cause"),
    [
        (FISHEYE, "4 coefficients of 'equidistant'"),
        (replace(CAMERA, d=(-0.3, 0.1, 0, 0)), "4 coefficients of 'plumb_bob'"),
        (replace(CAMERA, distortion_model="", d=()), "0 coefficients"),
        (replace(CAMERA, p=(0,) * 12), "no projection"),
    ],
)
def test_a_camera_that_fusion_refuses_is_described_in_a_form_that_it_takes(camera, cause):
    assert cause in fusion_refusal(camera)
    pinhole = for_fusion(camera, rectified=True)
    assert (fusion_refusal(pinhole), pinhole.d) == (None, (0,) * 5)
    assert pinhole.p[0] == pinhole.k[0] == (camera.p[0] or camera.k[0])
    assert (fusion_refusal(for_fusion(camera, rectified=False)) is None) == (camera is not FISHEYE)
