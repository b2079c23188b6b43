import pytest
from calibration_file import CALIBRATION

from hmnet_ros.errors import CalibrationError
from hmnet_ros.geometry.calibration import read_calibration


def written(tmp_path, text):
    (path := tmp_path / "camera.yaml").write_text(text)
    return path


def test_a_file_gives_the_fields_of_camera_info(tmp_path):
    found = read_calibration(f"file://{written(tmp_path, CALIBRATION)}", (346, 260))
    assert (found.width, found.height, found.distortion_model) == (346, 260, "plumb_bob")
    assert (found.k[0], found.k[5], found.p[2], found.r[4]) == (226, 133, 177, 1)
    assert found.d == (-0.37, 0.16, 1e-3, -0.002, 0)


def test_without_a_projection_the_camera_matrix_serves(tmp_path):
    found = read_calibration(written(tmp_path, CALIBRATION.split("rectification_matrix")[0]))
    assert found.p == (226, 0, 173, 0, 0, 225, 133, 0, 0, 0, 1, 0)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no named fields"),
        ("a: [", "not a calibration"),
        ("cam0: {intrinsics: [1, 1, 0, 0]}", "lacks 'camera_matrix'"),
        (CALIBRATION.replace("226., 0, ", ""), "7 numbers, not 9"),
        (CALIBRATION.replace("226.", "0"), "all zero"),
        (CALIBRATION.replace("346", "640"), "640x260 pixels, not 346x260"),
        (CALIBRATION.replace("plumb_bob", "double_sphere"), "double_sphere"),
    ],
)
def test_a_file_that_cannot_serve_is_named_with_the_cause(tmp_path, text, cause):
    with pytest.raises(CalibrationError, match=f"camera.yaml.*{cause}"):
        read_calibration(written(tmp_path, text), (346, 260))


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(CalibrationError, match=r"none\.yaml: No such file"):
        read_calibration(tmp_path / "none.yaml")
