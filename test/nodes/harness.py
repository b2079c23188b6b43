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
from hmnet_ros.nodes.core.interfaces import INTERFACES, WITH_A_MODEL
from hmnet_ros.nodes.core.replay import Listener, node_arguments, replay_through_nodes, started

QUEUE = {"overload": "queue", "device": "cpu"}
ROS_OWN = ("/rosout", "/parameter_events", "/transition_event")
SMALL = {"expected_width": 64, "expected_height": 48}
NO_FRAMES = SMALL | {"use_frames": False}


@contextmanager
def running_node(task, namespace="", **parameters):
    """The node must live to the end of the block, have the declared outputs, and exit cleanly."""
    arguments = *node_arguments(QUEUE | parameters), "-r", f"__ns:={namespace or '/'}"
    with (
        closing(Listener(task, namespace)) as listener,
        started(f"hmnet_ros.nodes.{task}", *arguments) as node,
    ):
        # DDS may take seconds to match the two, and results until then never arrive.
        listener.wait(lambda: listener.stats, 120)
        yield listener
        assert node.poll() is None
        published = listener.node.get_publisher_names_and_types_by_node(
            f"hmnet_{task}", namespace or "/"
        )
        declared = WITH_A_MODEL.outputs + INTERFACES[task].outputs
        assert {name for name, _ in published if not name.endswith(ROS_OWN)} == {
            topic.name.replace("~", f"{namespace}/hmnet_{task}") for topic in declared
        }
    assert node.returncode == 0


def replay_through_node(task, play_arguments, parameters):
    return replay_through_nodes(play_arguments, {task: parameters})[0]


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

    def __init__(self, listener, topic="/events", frame_id="camera"):
        self.publisher = listener.node.create_publisher(EventPacket, topic, 1000)
        self.sending, self.lag_ns, self.seq_step, self.seq, self.ms = True, 0, 1, 0, 0
        self.ms_step, self.frame_id = 20, frame_id
        self.sent_ns = time.time_ns()
        listener.node.create_timer(0.02, self.catch_up)

    def catch_up(self):
        """The camera's clock keeps time, even where a loaded machine misses timer ticks."""
        while self.sent_ns + 20 * MS <= time.time_ns():
            self.send()
            self.sent_ns += 20 * MS

    def send(self):
        if self.sending:
            events = random_events(self.ms, self.ms + max(self.ms_step, 1), 2)
            self.seq, self.ms = self.seq + self.seq_step, self.ms + self.ms_step
            header = Header(self.sent_ns - self.lag_ns, self.frame_id)
            self.publisher.publish(event_packet(events, header, 64, 48, self.seq).data)
