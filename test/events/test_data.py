import numpy as np
import pytest
from support import rows

from hmnet_ros.errors import SettingError
from hmnet_ros.events import Events, Frame


def test_signed_polarity_and_wide_coordinates_keep_their_meaning():
    events = Events([1, 2, 3], [5, 65541, -65531], [6, 6, 6], [-1, 1, 1])
    assert rows(events.inside(64, 48)) == [[1, 5, 6, 0]]


@pytest.mark.parametrize("columns", [([0.5], [1], [1], [1]), ([1, 2], [1], [1], [1])])
def test_malformed_events_are_refused(columns):
    with pytest.raises(SettingError):
        Events(*columns)


@pytest.mark.parametrize("pixels", [np.zeros((4, 4)), np.zeros((4, 4, 2), np.uint8)])
def test_malformed_frames_are_refused(pixels):
    with pytest.raises(SettingError, match="uint8"):
        Frame(0, pixels)
