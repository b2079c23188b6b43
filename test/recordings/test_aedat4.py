import numpy as np
import pytest
from aedat_writer import write_aedat4
from support import frames_of, random_events, same_items

from hmnet_ros.errors import RecordingError
from hmnet_ros.events import MS, Frame
from hmnet_ros.recordings import open_recording

LEFT, RIGHT = (
    (Frame(40 * MS, np.full((48, 64), seed, np.uint8)), random_events(0, 40, seed=seed))
    for seed in (1, 2)
)


@pytest.mark.parametrize(
    ("cameras", "names"), [(("DAVIS_7", "DAVIS_3"), ("DAVIS_7", "DAVIS_3")), (("", ""), ("0", "2"))]
)
def test_a_stereo_file_asks_which_camera_and_gives_either_with_its_frames(cameras, names, tmp_path):
    write_aedat4(path := tmp_path / "stereo.aedat4", [LEFT, RIGHT], cameras=cameras)
    with pytest.raises(RecordingError, match=f"events_topic to one of: {', '.join(names)}"):
        open_recording(path)
    assert same_items(open_recording(path, names[0]), LEFT)
    assert same_items(open_recording(path, names[1]), RIGHT)
    assert not frames_of(open_recording(path, names[1], ""))


def test_the_other_cameras_frames_are_used_only_when_named(tmp_path):
    write_aedat4(path := tmp_path / "stereo.aedat", [LEFT, RIGHT], cameras=("left", "right"))
    crossed = open_recording(path, "left", "right")
    assert crossed.separate_frames
    assert same_items(crossed, [LEFT[1], RIGHT[0]])
