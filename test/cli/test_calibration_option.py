import pytest
from calibration_file import CALIBRATION
from support import same_items

from hmnet_ros.cli.main import main
from hmnet_ros.events.messages import CAMERA_INFO, deserialise
from hmnet_ros.recordings import open_recording


@pytest.fixture
def calibration(tmp_path):
    (tmp_path / "davis.yaml").write_text(CALIBRATION)
    return tmp_path / "davis.yaml"


def test_convert_writes_the_calibration_in_place_of_the_recorded_one(calibration, drive, tmp_path):
    assert main(["convert", str(drive), f"{tmp_path}/bag", f"--calibration={calibration}"]) == 0
    bag = open_recording(tmp_path / "bag")
    assert same_items(bag, open_recording(drive))
    infos = [deserialise(d.message) for d in bag.messages() if d.message.type == CAMERA_INFO]
    assert 15 <= len(infos) <= 21
    for info in infos:
        assert (info.k[0], info.d[0], info.p[0], info.header.frame_id) == (
            226,
            -0.37,
            200,
            "camera",
        )


@pytest.mark.parametrize("command", [["play"], ["convert", "bag"]])
def test_a_calibration_of_another_sensor_is_refused(
    command, calibration, drive, capsys, monkeypatch
):
    monkeypatch.chdir(calibration.parent)
    calibration.write_text(CALIBRATION.replace("346", "640"))
    assert main([command[0], str(drive), *command[1:], f"--calibration={calibration}"]) == 1
    assert "davis.yaml is for 640x260 pixels, not 346x260" in capsys.readouterr().err
