import numpy as np

from hmnet_ros.events import MS, Events, Frame
from hmnet_ros.events.counters import Counters
from hmnet_ros.events.synchronizer import FrameQueue, in_time_order, with_frames

PIXELS = np.zeros((2, 2), np.uint8)


def packet(*times_ms):
    zeros = [0] * len(times_ms)
    return Events(np.array(times_ms) * MS, zeros, zeros, zeros)


def outline(items):
    """In milliseconds: a number for each frame, and a list for each packet."""
    return [np.floor_divide(item.t_ns, MS).tolist() for item in items]


def test_frames_take_the_same_places_whether_stored_late_or_apart():
    packets, stamps_ns = [packet(1, 2, 3, 4), packet(6, 7)], np.array([0, 2, 4, 5, 9]) * MS
    late = in_time_order([*packets, *(Frame(int(t_ns), PIXELS) for t_ns in stamps_ns)])
    apart = with_frames(packets, stamps_ns, lambda _: PIXELS, from_ns=0)
    assert outline(late) == outline(apart) == [0, [1], 2, [2, 3], 4, [4], 5, [6, 7], 9]


def test_the_queue_gives_the_newest_frame_once_and_never_a_stale_one():
    queue = FrameQueue(counters := Counters())
    for t_ms in (20, 10, 50):
        queue.add(Frame(t_ms * MS, PIXELS))
    assert queue.take(45 * MS).t_ns == 20 * MS
    assert queue.take(45 * MS) is None
    queue.add(Frame(40 * MS, PIXELS))
    assert queue.take(551 * MS) is None
    assert (counters.frames_used, counters.late_frames) == (1, 1)
