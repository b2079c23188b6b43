"""Creates a node's ROS parameters, publishers and subscriptions from their declarations."""

from __future__ import annotations

from array import array
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from rcl_interfaces.msg import (
    FloatingPointRange,
    IntegerRange,
    ParameterDescriptor,
    SetParametersResult,
)
from rclpy.node import Node
from rclpy.parameter import Parameter
from rclpy.qos import DurabilityPolicy, QoSPolicyKind, QoSProfile, ReliabilityPolicy
from rclpy.qos_overriding_options import QoSOverridingOptions

from hmnet_ros.common.settings import Declaration, Settings
from hmnet_ros.errors import SettingError
from hmnet_ros.nodes.core.interfaces import TopicSpec
from hmnet_ros.nodes.core.process import message_class

SettingsT = TypeVar("SettingsT", bound=Settings)

_ALL_BUT_RELIABILITY = QoSPolicyKind.HISTORY, QoSPolicyKind.DEPTH, QoSPolicyKind.DURABILITY
_OVERRIDABLE = QoSOverridingOptions((*_ALL_BUT_RELIABILITY, QoSPolicyKind.RELIABILITY))


def declare_parameters(node: Node, settings: type[SettingsT]) -> SettingsT:
    """Read a node's parameters, and declare them with their descriptions.

    The node must be created with ``automatically_declare_parameters_from_overrides``. The values
    are then checked by the settings class, which, unlike ROS, accepts an integer for a float.
    """
    given = {name: _plain_value(each) for name, each in node.get_parameters_by_prefix("").items()}
    declarations = settings.declarations()
    values = settings(**{name: value for name, value in given.items() if name in declarations})
    for name in sorted(given.keys() - declarations.keys() - {"use_sim_time"}):
        if "." not in name and name != "start_type_description_service":
            node.get_logger().warning(
                f"{name} is not a parameter; these are: {', '.join(declarations)}"
            )
    for name, declaration in declarations.items():
        if name in given:
            node.undeclare_parameter(name)
        node.declare_parameter(
            name, getattr(values, name), _descriptor(declaration), ignore_override=True
        )
    return values


def follow_parameters(
    node: Node, settings: type[Settings], change: Callable[[dict[str, Any]], None]
) -> None:
    """Call ``change`` whenever parameters are set. It can refuse by raising ``SettingError``."""

    def on_set(parameters: list[Parameter]) -> SetParametersResult:
        changes = {p.name: _plain_value(p) for p in parameters if p.name in settings.declarations()}
        try:
            if changes:
                change(changes)
        except SettingError as error:
            return SetParametersResult(successful=False, reason=str(error))
        return SetParametersResult(successful=True)

    node.add_on_set_parameters_callback(on_set)


def _plain_value(parameter: Parameter) -> Any:
    """The value, with an array joined by commas, so that a user may give a box as a list."""
    value = parameter.value
    return ",".join(map(str, value)) if isinstance(value, list | array) else value


def _descriptor(declaration: Declaration) -> ParameterDescriptor:
    descriptor = ParameterDescriptor(
        description=declaration.description,
        additional_constraints=declaration.allowed,
        read_only=not declaration.live,
        dynamic_typing=declaration.live,
    )
    if declaration.limits:
        low, high = declaration.limits
        if isinstance(declaration.default, float):
            descriptor.floating_point_range = [
                FloatingPointRange(from_value=float(low), to_value=float(high))
            ]
        else:
            descriptor.integer_range = [IntegerRange(from_value=int(low), to_value=int(high))]
    return descriptor


def advertise(node: Node, topic: TopicSpec) -> Any:
    """Create a publisher. It is reliable, which suits reliable and best-effort subscribers alike.

    The ``qos_overrides`` parameters can change its QoS, and that of a subscription too.
    """
    qos = QoSProfile(depth=topic.depth, durability=_durability(topic))
    with _explain_bad_overrides(topic.name):
        return node.create_publisher(
            message_class(topic.type), topic.name, qos, qos_overriding_options=_OVERRIDABLE
        )


def subscribe(
    node: Node,
    topic: TopicSpec,
    callback: Callable[..., None],
    force_reliable: bool = False,
    **options: Any,
) -> Any:
    """Create a subscription. It is best effort, which suits any publisher, unless declared not.

    ``force_reliable`` makes it reliable, and ignores the ``qos_overrides`` parameter that an
    earlier subscription to the topic has left behind. ``options`` go to ``create_subscription``.
    """
    kind = message_class(topic.type)
    reliability = (
        ReliabilityPolicy.RELIABLE
        if topic.reliable or force_reliable
        else ReliabilityPolicy.BEST_EFFORT
    )
    overrides = QoSOverridingOptions(_ALL_BUT_RELIABILITY) if force_reliable else _OVERRIDABLE
    qos = QoSProfile(depth=topic.depth, reliability=reliability, durability=_durability(topic))
    with _explain_bad_overrides(topic.name):
        return node.create_subscription(
            kind, topic.name, callback, qos, qos_overriding_options=overrides, **options
        )


def _durability(topic: TopicSpec) -> Any:
    return DurabilityPolicy.TRANSIENT_LOCAL if topic.latched else DurabilityPolicy.VOLATILE


@contextmanager
def _explain_bad_overrides(topic: str) -> Iterator[None]:
    try:
        yield
    except (RuntimeError, AssertionError, AttributeError, TypeError) as error:
        cause = str(error) if type(error) is RuntimeError else "a depth must be a whole number"
        raise SettingError(f"the qos_overrides of {topic} are not valid: {cause}") from error
