"""Publishers and subscriptions whose QoS the ``qos_overrides`` parameters can change."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSPolicyKind, QoSProfile, ReliabilityPolicy
from rclpy.qos_overriding_options import QoSOverridingOptions

from hmnet_ros.errors import SettingError

_OVERRIDABLE = QoSOverridingOptions(
    (
        QoSPolicyKind.HISTORY,
        QoSPolicyKind.DEPTH,
        QoSPolicyKind.RELIABILITY,
        QoSPolicyKind.DURABILITY,
    )
)


def advertise(node: Node, kind: Any, topic: str, depth: int, latched: bool = False) -> Any:
    """Reliable, so that every kind of subscriber hears it."""
    durability = DurabilityPolicy.TRANSIENT_LOCAL if latched else DurabilityPolicy.VOLATILE
    qos = QoSProfile(depth=depth, durability=durability)
    with _bad_overrides_named(topic):
        return node.create_publisher(kind, topic, qos, qos_overriding_options=_OVERRIDABLE)


def subscribe(
    node: Node,
    kind: Any,
    topic: str,
    callback: Callable[[Any], None],
    depth: int,
    raw: bool = False,
) -> Any:
    """Best effort, so that it hears every kind of publisher."""
    qos = QoSProfile(depth=depth, reliability=ReliabilityPolicy.BEST_EFFORT)
    with _bad_overrides_named(topic):
        return node.create_subscription(
            kind, topic, callback, qos, qos_overriding_options=_OVERRIDABLE, raw=raw
        )


@contextmanager
def _bad_overrides_named(topic: str) -> Iterator[None]:
    try:
        yield
    except (RuntimeError, AssertionError, AttributeError, TypeError) as error:
        cause = str(error) if type(error) is RuntimeError else "a depth must be a whole number"
        raise SettingError(f"the qos_overrides of {topic} are not valid: {cause}") from error
