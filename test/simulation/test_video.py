"""Events made from an ordinary video."""

import cv2
import numpy as np
from support import events_of, frames_of

from hmnet_ros.cli.main import main
from hmnet_ros.events import MS
from hmnet_ros.recordings import open_recording


def test_a_video_becomes_events_that_are_spread_between_its_frames(tmp_path):
    video = cv2.VideoWriter(str(tmp_path / "a.mp4"), cv2.VideoWriter.fourcc(*"mp4v"), 10, (160, 90))
    ground = cv2.resize(
        np.random.default_rng(0).integers(256, size=(9, 20, 3), dtype="u1"), (200, 90)
    )
    for i in range(4):
        video.write(ground[:, 6 * i : 6 * i + 160].copy())
    video.release()
    size = ["--width=96", "--height=72"]
    assert main(["simulate", str(tmp_path / "bag"), f"--video={tmp_path}/a.mp4", *size]) == 0
    items = list(open_recording(tmp_path / "bag"))
    assert np.diff([frame.t_ns for frame in frames_of(items)]).tolist() == [100 * MS] * 2
    counts, _ = np.histogram(events_of(items).t_ns % (100 * MS), 5)
    assert counts.min() > counts.max() / 2
    assert main(["simulate", str(tmp_path / "other"), f"--video={tmp_path}/none.mp4"]) == 1
