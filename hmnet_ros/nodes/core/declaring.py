"""Declares settings as ROS parameters."""

from __future__ import annotations

from array import array
from collections.abc import Callable
from typing import Any, TypeVar

from rcl_interfaces.msg import (
    FloatingPointRange,
    IntegerRange,
    ParameterDescriptor,
    SetParametersResult,
)
from rclpy.node import Node
from rclpy.parameter import Parameter

from hmnet_ros.common.settings import Declaration, Settings
from hmnet_ros.errors import SettingError

Declared = TypeVar("Declared", bound=Settings)


def declare_parameters(node: Node, settings: type[Declared]) -> Declared:
    """Read a node's parameters, and declare them with their descriptions.

    The node must have declared its overrides automatically. That lets the settings check them, and
    lets a whole number stand for a real one.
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
    """Call ``change`` with new values. It refuses them by raising :class:`SettingError`."""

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
    """An array becomes text, so that a box may be typed as a list."""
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
