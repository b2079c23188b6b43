"""``hmnet play``'s timing and calibration."""

import time
from contextlib import closing

import numpy as np
import pytest
from calibration_file import CALIBRATION
from file_writers import columns
from nodes.harness import collect
from sensor_msgs.msg import CameraInfo
from support import EPOCH, random_events

from hmnet_ros.nodes.core.replay import Listener, started
from hmnet_ros.nodes.player import Player
from hmnet_ros.recordings import open_recording

pytestmark = pytest.mark.usefixtures("ros")
SIZE = (346, 260)


@pytest.mark.parametrize("moved", [slice(500, 501), slice(2000, None)], ids=["stray", "jump"])
def test_a_leap_of_years_is_not_waited_for(moved, tmp_path, monkeypatch):
    events = random_events(0, 200, size=SIZE)
    events.t_ns[moved] += EPOCH
    np.save(tmp_path / "events.npy", np.column_stack(columns(events)))
    player = Player(open_recording(tmp_path / "events.npy", sensor=SIZE, time_unit="us"), {})
    waits_s = []
    monkeypatch.setattr(time, "sleep", waits_s.append)
    player.play()
    player.destroy_node()
    assert len(waits_s) > 20
    assert max(waits_s) < 1


def test_a_calibration_file_is_published_as_camera_info(tmp_path):
    np.save(tmp_path / "events.npy", np.column_stack(columns(random_events(0, 200, size=SIZE))))
    (tmp_path / "davis.yaml").write_text(CALIBRATION)
    options = [f"--calibration={tmp_path}/davis.yaml", "--publish-camera-info=/lens"]
    options += ["--sensor=346x260", "--no-wait", "--loop"]
    with (
        closing(Listener("detection")) as listener,
        started("hmnet_ros.cli", "play", f"{tmp_path}/events.npy", *options),
    ):
        infos = collect(listener, CameraInfo, "/lens")
        listener.wait(lambda: infos, 60)
    assert (infos[0].k[0], infos[0].d[0], infos[0].header.frame_id) == (226, -0.37, "camera")
