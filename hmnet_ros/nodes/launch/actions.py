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
_OPEN_ONES = "hmnet_ros_open_processes"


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
        # It is kept in the context, so that it spans all the files that one launch includes.
        open_ones = context.get_locals_as_dict().get(_OPEN_ONES, set())
        context.extend_globals({_OPEN_ONES: open_ones})
        environment = large_message_environment()
        return [_node_action(each, environment, open_ones) for each in processes(plan)]

    arguments = [
        DeclareLaunchArgument(name, default_value=default, description=description)
        for name, default, description in LAUNCH_FILES[file_name].declared_arguments()
    ]
    return LaunchDescription([*arguments, OpaqueFunction(function=start)])


def _node_action(process: Process, environment: dict[str, str], open_ones: set[Process]) -> Any:
    """``open_ones`` are the running processes that keep the launch open."""
    from launch.actions import Shutdown
    from launch_ros.actions import Node

    def on_exit(event: Any, context: Any) -> Any:
        if context.is_shutdown:
            return None
        if process.on_exit(event.returncode):
            # `ros2 launch` exits with an error only if something raises.
            raise HmnetError(f"{event.process_name} failed; its error is printed above")
        open_ones.discard(process)
        is_last = process.keeps_open and not open_ones
        return Shutdown(reason="the recording has ended") if is_last else None

    if process.keeps_open:
        open_ones.add(process)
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
