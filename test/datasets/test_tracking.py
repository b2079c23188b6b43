"""The tracking benchmarks' layouts."""

import numpy as np
import pytest
from dataset_writers import TRACKING_LAYOUTS, tracking_dataset

from hmnet_ros.datasets.files import read_numbers
from hmnet_ros.datasets.tracking import read_dataset
from hmnet_ros.errors import RecordingError
from hmnet_ros.events import MS


@pytest.mark.parametrize("layout", TRACKING_LAYOUTS)
def test_each_layout_gives_frames_their_own_events(layout, tmp_path):
    folder, samples = tracking_dataset(tmp_path, layout)
    (video,) = read_dataset(folder)
    for (frame, events), (true_frame, true_events, _) in zip(video.frames(), samples, strict=True):
        assert np.array_equal(frame.pixels[..., 0], true_frame.pixels)
        assert np.array_equal(events.t_ns, true_events.t_ns)
    frame, events = list(read_dataset(folder, released=True)[0].frames())[3]
    reach_ms = 4 if layout == "COESOT" else 8
    assert (reach_ms - 1) * MS < abs(events.t_ns - frame.t_ns).max() <= reach_ms * MS


def test_labels_are_read_as_people_save_them_or_refused(tmp_path):
    path = tmp_path / "groundtruth.txt"
    path.write_bytes(b"\xef\xbb\xbf1,2,3,4\r\n\r\n5\t6\t7\t8.5 \r\n")
    assert read_numbers(path, 4).tolist() == [[1, 2, 3, 4], [5, 6, 7, 8.5]]
    for content, cause in ((b"1;2;3;4,5", "4 numbers"), ("1,2,3,4".encode("utf-16"), "UTF-8")):
        path.write_bytes(content)
        with pytest.raises(RecordingError, match=cause):
            read_dataset(tmp_path)
