"""The tracking node, in a process of its own, fed through real DDS."""

import numpy as np
import pytest
from support import EPOCH, card_items, moving_card, run_all

pytest.importorskip("rclpy")

from hmnet_ros.msg import Track
from nodes.harness import Statuses, collect, running_node, set_parameter
from rclpy.time import Time
from std_msgs.msg import Header, String
from vision_msgs.msg import (
    BoundingBox2D,
    Detection2D,
    Detection2DArray,
    ObjectHypothesis,
    ObjectHypothesisWithPose,
)

from hmnet_ros.inference import Follower, Tracker
from hmnet_ros.nodes.core.conversions import corners
from hmnet_ros.nodes.core.process import message_class
from hmnet_ros.recordings.recording import DRIVER_TOPICS, as_bag_messages

pytestmark = [pytest.mark.usefixtures("ros"), pytest.mark.realtime]
SHOTS = moving_card(50, shown=40, start_ns=EPOCH)
SIZE = {"expected_width": 160, "expected_height": 120}


class Camera:
    """Sends a frame only once the node has taken the events before it."""

    def __init__(self, listener):
        self.listener, self.sent = listener, 0
        self.tracks = collect(listener, Track, "/hmnet_tracking/track")
        self.boxes = collect(listener, Detection2DArray, "/hmnet_tracking/detections")
        self.outputs = {
            topic.name: self.publisher(message_class(topic.type), name)
            for topic, name in zip(DRIVER_TOPICS, ("/events", "/image_raw"), strict=True)
        }

    def publisher(self, message_type, topic):
        publisher = self.listener.node.create_publisher(message_type, topic, 1000)
        self.listener.wait(publisher.get_subscription_count, 120)
        self.settle()
        return publisher

    def settle(self):
        for _ in range(4):
            self.listener.stats = None
            self.listener.wait(lambda: self.listener.stats, 120)

    def play(self, shots):
        """Returns the results that these shots close."""
        known, stats = len(self.tracks), lambda: self.listener.stats
        for shot in shots:
            for entry in as_bag_messages(card_items([shot]), 160, 120):
                self.outputs[entry.topic].publish(entry.message.data)
                self.sent += 1
            self.listener.wait(lambda: stats().messages + stats().frames == self.sent, 30)
        self.settle()
        self.listener.wait(lambda: len(self.tracks) == len(self.boxes) == stats().outputs, 30)
        return self.tracks[known:]


def as_message(box):
    x1, y1, x2, y2 = map(float, box)
    message = BoundingBox2D(size_x=x2 - x1, size_y=y2 - y1)
    message.center.position.x, message.center.position.y = (x1 + x2) / 2, (y1 + y2) / 2
    return message


def test_a_target_from_the_parameter_is_followed_as_offline_and_again_after_a_loop():
    follower = Follower(Tracker("track-nano", 160, 120, device="cpu"))
    follower.aim(SHOTS[0][2])
    expected = run_all(follower, card_items(SHOTS[:8]))[:7]
    with running_node("tracking", target=SHOTS[0][2].tolist(), **SIZE) as listener:
        camera = Camera(listener)
        first, again = camera.play(SHOTS[:8]), camera.play(SHOTS[:8])[1:]
        assert listener.stats.resets == 1
    assert np.allclose([track.box for track in first], [track.box for track in expected])
    for track, boxes, result in zip(first, camera.boxes, expected, strict=False):
        assert (track.header, track.header.frame_id) == (boxes.header, "camera")
        assert abs(Time.from_msg(track.header.stamp).nanoseconds - result.t_ns) < 10**7
        assert np.allclose(corners(boxes.detections[0].bbox), track.box)
    assert {(track.state, track.target) for track in again} == {(Track.TRACKING, 2)}
    assert np.allclose(again[-1].box, first[-1].box, atol=2)


def test_a_target_is_started_replaced_refused_and_lost():
    def summary(tracks):
        return {(track.state, track.target) for track in tracks}

    def set_target(value):
        return set_parameter(listener, "target", value, "tracking")

    with running_node("tracking", **SIZE) as listener:
        camera = Camera(listener)
        statuses = Statuses(listener)

        def wait_for_diagnosis(text):
            statuses.expect(text, "hmnet_tracking: target")

        assert summary(camera.play(SHOTS[:4])) == {(Track.WAITING, 0)}
        wait_for_diagnosis("waiting for a target")

        boxes = camera.publisher(BoundingBox2D, "/hmnet_tracking/target")
        boxes.publish(as_message(SHOTS[2][2]))
        camera.settle()
        assert summary(camera.play(SHOTS[4:8])) == {(Track.TRACKING, 1)}

        boxes.publish(as_message((400, 10, 440, 50)))
        assert "four numbers" in set_target("1,2").reason
        assert "outside the 160x120" in set_target("400,10,440,50").reason
        assert summary(camera.play(SHOTS[8:12])) == {(Track.TRACKING, 1)}

        assert set_target(SHOTS[10][2].tolist()).successful
        assert summary(camera.play(SHOTS[12:16])) == {(Track.TRACKING, 2)}

        camera.publisher(String, "/hmnet_tracking/target_id").publish(String(data="7"))
        guess = ObjectHypothesisWithPose(hypothesis=ObjectHypothesis(class_id="car"))
        seen = [
            Detection2D(id="6", bbox=as_message((100, 5, 130, 25))),
            Detection2D(id="7", bbox=as_message(SHOTS[11][2]), results=[guess]),
        ]
        header = Header(stamp=camera.tracks[11].header.stamp)
        detections = camera.publisher(Detection2DArray, "/detections")
        detections.publish(Detection2DArray(header=header, detections=seen))
        camera.settle()
        tracks = camera.play(SHOTS[16:30])
        assert summary(tracks) == {(Track.TRACKING, 3)}
        assert np.allclose(tracks[-1].box, SHOTS[28][2], atol=8)
        (followed,) = camera.boxes[-1].detections
        assert (followed.id, followed.results[0].hypothesis.class_id) == ("7", "car")

        assert summary(camera.play(SHOTS[30:])[-7:]) == {(Track.LOST, 3)}
        assert [message.detections for message in camera.boxes[-7:]] == [[]] * 7
        wait_for_diagnosis("target lost")
