"""Helpers for the tests that run a node."""

from contextlib import closing, contextmanager

from hmnet_ros.nodes.trial import Listener, node_arguments, started

QUEUE = {"overload": "queue", "device": "cpu"}


@contextmanager
def running_node(task, **parameters):
    """The node must live to the end of the block, and then exit cleanly."""
    arguments = node_arguments(QUEUE | parameters)
    with (
        closing(Listener(task)) as listener,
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
