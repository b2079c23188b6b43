import numpy as np
import pytest
from support import rows

from hmnet_ros.common.rng import Rng
from hmnet_ros.events import Events
from hmnet_ros.events.counters import Counters
from hmnet_ros.events.synchronizer import FrameEventSynchronizer
from hmnet_ros.simulation.collage import Collage, Layer, Motion
from hmnet_ros.simulation.filming import FRAME_CONDITIONS, Footage


@pytest.mark.parametrize("condition", FRAME_CONDITIONS)
def test_footage_gives_each_frame_the_events_that_a_live_tracker_would_get(condition):
    brightness = np.random.default_rng(0).random((24, 32), np.float32)
    no_objects = np.empty((0, 4)), np.empty(0, int), np.empty(0)
    layer = Layer(brightness, None, *no_objects, (0, 0), (0, 0), Motion((20, 0)))
    footage = Footage(Collage([layer], (32, 24), 0), Rng(0), 35)
    frames, events, _ = zip(*footage.frames(FRAME_CONDITIONS[condition]), strict=True)

    synchronizer = FrameEventSynchronizer(Counters())
    for item in Events.join(events), *frames:
        synchronizer.add(item)
    live = [synchronizer.pop(at_end=True).events for _ in frames]
    assert all(map(len, events))
    # A live tracker cannot know how long before its first frame the stream began.
    assert [*map(rows, live[1:])] == [*map(rows, events[1:])]
