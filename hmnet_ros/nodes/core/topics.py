"""Publishers and subscriptions whose QoS the ``qos_overrides`` parameters can change."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSPolicyKind, QoSProfile, ReliabilityPolicy
from rclpy.qos_overriding_options import QoSOverridingOptions

from hmnet_ros.errors import SettingError
from hmnet_ros.nodes.core.interfaces import Topic
from hmnet_ros.nodes.core.runtime import message_class

_ALL_BUT_RELIABILITY = QoSPolicyKind.HISTORY, QoSPolicyKind.DEPTH, QoSPolicyKind.DURABILITY
_OVERRIDABLE = QoSOverridingOptions((*_ALL_BUT_RELIABILITY, QoSPolicyKind.RELIABILITY))


def advertise(node: Node, topic: Topic) -> Any:
    """Reliable, so that every kind of subscriber hears it."""
    durability = DurabilityPolicy.TRANSIENT_LOCAL if topic.latched else DurabilityPolicy.VOLATILE
    qos = QoSProfile(depth=topic.depth, durability=durability)
    with _bad_overrides_named(topic.name):
        return node.create_publisher(
            message_class(topic.type), topic.name, qos, qos_overriding_options=_OVERRIDABLE
        )


def subscribe(
    node: Node,
    topic: Topic,
    callback: Callable[..., None],
    raw: bool = False,
    reliable: bool = False,
) -> Any:
    """Best effort unless it takes orders, so that it hears every kind of publisher.

    ``reliable`` makes it so, whatever the topic's parameter holds from an earlier subscription.
    """
    kind = message_class(topic.type)
    reliability = (
        ReliabilityPolicy.RELIABLE if topic.order or reliable else ReliabilityPolicy.BEST_EFFORT
    )
    options = QoSOverridingOptions(_ALL_BUT_RELIABILITY) if reliable else _OVERRIDABLE
    qos = QoSProfile(depth=topic.depth, reliability=reliability)
    with _bad_overrides_named(topic.name):
        return node.create_subscription(
            kind, topic.name, callback, qos, qos_overriding_options=options, raw=raw
        )


@contextmanager
def _bad_overrides_named(topic: str) -> Iterator[None]:
    try:
        yield
    except (RuntimeError, AssertionError, AttributeError, TypeError) as error:
        cause = str(error) if type(error) is RuntimeError else "a depth must be a whole number"
        raise SettingError(f"the qos_overrides of {topic} are not valid: {cause}") from error
