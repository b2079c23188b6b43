"""Helpers for the tests that run a node."""

import time
from contextlib import closing, contextmanager

from diagnostic_msgs.msg import DiagnosticArray
from event_camera_msgs.msg import EventPacket
from rcl_interfaces.srv import SetParameters
from rclpy.parameter import Parameter
from support import random_events

from hmnet_ros.events import MS
from hmnet_ros.events.messages import Header, event_packet
from hmnet_ros.nodes.trial import Listener, node_arguments, started

QUEUE = {"overload": "queue", "device": "cpu"}
SMALL = {"expected_width": 64, "expected_height": 48}


@contextmanager
def running_node(task, namespace="", **parameters):
    """The node must live to the end of the block, and then exit cleanly."""
    arguments = *node_arguments(QUEUE | parameters), "-r", f"__ns:={namespace or '/'}"
    with (
        closing(Listener(task, namespace)) as listener,
        started(f"hmnet_ros.nodes.{task}", *arguments) as node,
    ):
        yield listener
        assert node.poll() is None
    assert node.returncode == 0


def collect(listener, message_type, topic, qos=100):
    received = []
    listener.node.create_subscription(message_type, topic, received.append, qos)
    return received


def call(listener, service_type, name, task="detection", **fields):
    client = listener.node.create_client(service_type, f"/hmnet_{task}/{name}")
    listener.wait(client.service_is_ready, 120)
    future = client.call_async(service_type.Request(**fields))
    listener.wait(future.done, 120)
    return future.result()


def set_parameter(listener, name, value, task="detection"):
    request = {"parameters": [Parameter(name, value=value).to_parameter_msg()]}
    return call(listener, SetParameters, "set_parameters", task, **request).results[0]


class Statuses:
    """The latest of each diagnostic status."""

    def __init__(self, listener):
        self.listener, self.latest = listener, {}
        listener.node.create_subscription(DiagnosticArray, "/diagnostics", self.keep, 100)

    def keep(self, array):
        self.latest |= {status.name: status for status in array.status}

    def expect(self, text, name="hmnet_detection: stream"):
        """Wait for a fresh one that holds this text."""
        self.latest.pop(name, None)
        try:
            self.listener.wait(
                lambda: name in self.latest and text in self.latest[name].message, 60
            )
        except Exception as error:
            raise AssertionError(f"{text!r} never came: {self.latest}") from error
        return self.latest[name]


class Driver:
    """A live camera of 64x48 pixels, which sends while its listener waits."""

    def __init__(self, listener, topic="/events"):
        self.publisher = listener.node.create_publisher(EventPacket, topic, 1000)
        self.sending, self.lag_ns, self.seq_step, self.seq, self.ms = True, 0, 1, 0, 0
        listener.node.create_timer(0.02, self.send)

    def send(self):
        if self.sending:
            events, self.seq = random_events(self.ms, self.ms + 20, 2), self.seq + self.seq_step
            header, self.ms = Header(time.time_ns() - 20 * MS - self.lag_ns, "camera"), self.ms + 20
            self.publisher.publish(event_packet(events, header, 64, 48, self.seq).data)
