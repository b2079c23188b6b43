import av
import numpy as np
import pytest

from hmnet_ros.events import MS, SECOND
from hmnet_ros.render.text import TAG_HEIGHT, tag
from hmnet_ros.render.video import VideoWriter

COLOUR = 200, 60, 30


def film(path, times_ms, slow_motion=1):
    with VideoWriter(path, SECOND, slow_motion) as video:
        for t_ms in times_ms:
            video.add(SECOND + t_ms * MS, lambda: np.full((33, 161, 3), COLOUR, np.uint8))
    with av.open(str(path)) as file:
        context = file.streams.video[0].codec_context
        assert (context.name, context.pix_fmt, context.framerate) == ("h264", "yuv420p", 20)
        return [frame.to_ndarray(format="rgb24").astype(int) for frame in file.decode()]


def test_a_video_of_any_size_and_name_streams_in_a_browser_and_shows_the_time(tmp_path):
    path = tmp_path / "http: 50%d é.mp4"
    picture = film(path, range(0, 300, 5))[-1]
    assert path.read_bytes().index(b"moov") < path.read_bytes().index(b"mdat")
    assert np.allclose(picture[10, 10], COLOUR, atol=4)

    def mismatch(t_ms):
        stamp = tag((0, 0, 0), f"{t_ms / 1000:.3f} s")
        return abs(picture[33 : 33 + TAG_HEIGHT, : stamp.shape[1]] - stamp).mean()

    assert min(range(0, 300, 5), key=mismatch) == 250


@pytest.mark.parametrize(
    ("times_ms", "slow_motion", "count"),
    [
        (range(0, 200, 5), 1, 4),
        (range(0, 200, 5), 10, 40),
        ([0, 500], 1, 11),
        ([0, 50, 3_600_000, 0, 50], 1, 5),
    ],
    ids=["real time", "slow motion", "a gap", "jumps"],
)
def test_a_video_follows_event_time(times_ms, slow_motion, count, tmp_path):
    assert len(film(tmp_path / "video.mp4", times_ms, slow_motion)) == count
