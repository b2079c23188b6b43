"""A node's subscriptions, against publishers in the same process."""

import threading
import time
from contextlib import ExitStack

import pytest

pytest.importorskip("rclpy")

import rclpy
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import Image

from hmnet_ros.events.messages import IMAGE
from hmnet_ros.nodes.core.inputs import Input
from hmnet_ros.nodes.core.interfaces import FRAMES
from hmnet_ros.nodes.core.lifecycle import ManagedNode
from hmnet_ros.nodes.core.receiver import Receiver

pytestmark = pytest.mark.usefixtures("ros")


class Link:
    def __init__(self, stack, sender, reliability=ReliabilityPolicy.RELIABLE, sent_before=0):
        self.sender, self.node = rclpy.create_node(sender), ManagedNode("receiver")
        self.losses, self.errors, self.busy = [], [], threading.Lock()
        receiver = Receiver(self.node, self.errors.append)
        for close in (self.sender.destroy_node, self.node.destroy_node, receiver.close):
            stack.callback(close)
        qos = QoSProfile(depth=10, reliability=reliability)
        self.publisher = self.sender.create_publisher(Image, "/frames", qos)
        self.send(sent_before)
        topic = FRAMES._replace(name="frames", depth=2)
        self.input = Input(receiver, topic, {IMAGE: IMAGE}, self.receive)
        self.wait(lambda: self.names() == [sender] and self.publisher.get_subscription_count())

    def receive(self, _, lost_before):
        self.losses.append(lost_before)
        with self.busy:
            pass

    def names(self):
        return [info.node_name for info in self.node.get_publishers_info_by_topic("/frames")]

    def reliability(self):
        self.input.follow_publisher()
        (subscription,) = [s for s in self.node.subscriptions if s.topic_name == "/frames"]
        return subscription.qos_profile.reliability

    def send(self, count):
        for _ in range(count):
            self.publisher.publish(Image())

    def wait(self, done):
        deadline_s = time.monotonic() + 60
        while not done():
            assert time.monotonic() < deadline_s
            assert not self.errors
            time.sleep(0.01)


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.mark.parametrize(("sender", "missed"), [("rosbag2_player", 14), ("driver", 0)])
def test_lost_messages_and_the_missed_start_of_a_recording_are_counted(stack, sender, missed):
    link = Link(stack, sender, sent_before=14)
    with link.busy:
        link.send(1)
        link.wait(lambda: link.losses)
        link.send(7)  # five more than the queue holds
    link.wait(lambda: len(link.losses) == 3)
    assert link.losses == [missed, 5, 0]


@pytest.mark.parametrize(
    ("sender", "offered", "taken"),
    [
        ("rosbag2_player", "RELIABLE", "RELIABLE"),
        ("rosbag2_player", "BEST_EFFORT", "BEST_EFFORT"),
        ("driver", "RELIABLE", "BEST_EFFORT"),
    ],
)
def test_a_bag_is_read_reliably_where_it_can_be_for_as_long_as_it_plays(
    stack, sender, offered, taken
):
    link = Link(stack, sender, ReliabilityPolicy[offered])
    assert link.reliability() == ReliabilityPolicy[taken]
    link.sender.destroy_publisher(link.publisher)
    link.wait(lambda: not link.names())
    assert link.reliability() == ReliabilityPolicy.BEST_EFFORT
