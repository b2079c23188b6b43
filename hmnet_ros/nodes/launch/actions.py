"""Turns a launch file's plan into the actions of ROS's ``launch`` package.

ROS is imported inside the functions, so that the launch files load, and can be tested, without it.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from hmnet_ros.errors import HmnetError
from hmnet_ros.nodes.launch.arguments import LAUNCH_FILES
from hmnet_ros.nodes.launch.plan import LaunchPlan, Process

_RESPAWN_DELAY_S = 2.0


def describe_launch(file_name: str, processes: Callable[[LaunchPlan], list[Process]]) -> Any:
    """The ``LaunchDescription`` that declares a launch file's arguments and starts its processes.

    Args:
        file_name: The launch file's key in ``LAUNCH_FILES``.
        processes: Lists what to start, once the values of the arguments are known.
    """
    from launch import LaunchDescription
    from launch.actions import DeclareLaunchArgument, OpaqueFunction

    from hmnet_ros.nodes.core.process import config_folder, large_message_environment

    def start(context: Any) -> list[Any]:
        plan = LaunchPlan(file_name, context.launch_configurations, config_folder())
        return [_node_action(each, large_message_environment()) for each in processes(plan)]

    arguments = [
        DeclareLaunchArgument(name, default_value=default, description=description)
        for name, default, description in LAUNCH_FILES[file_name].declared_arguments()
    ]
    return LaunchDescription([*arguments, OpaqueFunction(function=start)])


def _node_action(process: Process, environment: dict[str, str]) -> Any:
    from launch_ros.actions import Node

    def on_exit(event: Any, context: Any) -> None:
        if process.on_exit(event.returncode) and not context.is_shutdown:
            # `ros2 launch` exits with an error only if something raises.
            raise HmnetError(f"{event.process_name} failed; its error is printed above")

    return Node(
        package=process.package,
        executable=process.executable,
        name=process.name or None,
        namespace=process.namespace or None,
        arguments=process.arguments,
        parameters=process.parameters,
        remappings=list(process.remappings.items()),
        additional_env=environment,
        output="screen" if process.required else "log",
        respawn=process.respawn,
        respawn_delay=_RESPAWN_DELAY_S,
        on_exit=on_exit,
    )
