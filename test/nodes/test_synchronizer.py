"""What the 3D-box node gives its approximate-time filter, and when. Needs no ROS."""

from types import SimpleNamespace

from hmnet_ros.events import MS, SECOND
from hmnet_ros.nodes.core.synchronizer import CAMERA_INFO_INPUT as INFO
from hmnet_ros.nodes.core.synchronizer import DEPTH_INPUT as DEPTH
from hmnet_ros.nodes.core.synchronizer import DETECTIONS_INPUT as BOXES
from hmnet_ros.nodes.core.synchronizer import Synchronizer

INPUTS = BOXES, DEPTH, INFO


class Rig:
    """A synchroniser on a simulated clock. Each of its filters records what it is given."""

    def __init__(self):
        self.now_s, self.filters, self.matches = 0.0, [], []
        self.synchronizer = Synchronizer(
            self.create_filter, lambda *match: self.matches.append(match), lambda: self.now_s
        )

    def create_filter(self, on_match):
        self.report_match, given = on_match, []
        self.filters.append(given)
        return [lambda message, i=index: given.append((i, message.ms)) for index in INPUTS]

    def send(self, *messages):
        for index, ms in messages:
            sec, nanosec = divmod(ms * MS, SECOND)
            header = SimpleNamespace(stamp=SimpleNamespace(sec=sec, nanosec=nanosec))
            self.synchronizer.add(index, SimpleNamespace(header=header, ms=ms))


def test_depth_waits_until_the_detections_have_reached_its_stamp():
    rig = Rig()
    rig.send((DEPTH, 1000), (INFO, 1000), (BOXES, 995), (BOXES, 1000), (BOXES, 1055), (DEPTH, 1050))
    assert rig.filters == [
        [(INFO, 1000), (BOXES, 995), (BOXES, 1000), (DEPTH, 1000), (BOXES, 1055), (DEPTH, 1050)]
    ]


def test_only_the_ten_newest_depth_images_wait():
    rig = Rig()
    rig.send(*((DEPTH, ms) for ms in range(1, 31)), (BOXES, 30))
    assert rig.filters == [[(BOXES, 30), *((DEPTH, ms) for ms in range(21, 31))]]


def test_a_loop_starts_one_new_filter_and_slight_disorder_does_not():
    rig = Rig()
    rig.send((BOXES, 2000), (BOXES, 1950), (DEPTH, 2050), (INFO, 2050))
    assert len(rig.filters) == 1
    rig.send((BOXES, 10), (DEPTH, 10), (INFO, 10), (BOXES, 2100))
    assert rig.filters[1:] == [[(BOXES, 10), (DEPTH, 10), (INFO, 10), (BOXES, 2100)]]


def test_silent_inputs_are_named_once_the_other_nodes_have_had_time_to_start():
    rig = Rig()
    rig.now_s = 6
    assert rig.synchronizer.silent_inputs() == []
    rig.send((BOXES, 0))
    rig.now_s = 7.5
    assert rig.synchronizer.silent_inputs() == [DEPTH, INFO]


def test_matching_fails_only_while_inputs_arrive_without_a_match():
    rig = Rig()
    rig.now_s = 10
    rig.send(*((index, 100 * index) for index in INPUTS))
    assert rig.synchronizer.fails_to_match()
    rig.report_match("boxes", "depth", "info")
    assert rig.matches == [("boxes", "depth", "info")]
    rig.now_s = 20
    assert not rig.synchronizer.fails_to_match()
