"""The launch description that each node's launch file returns."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from ament_index_python.packages import get_package_share_directory
from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from hmnet_ros.errors import HmnetError, SettingError
from hmnet_ros.nodes.parameters import LAUNCH_ARGUMENTS
from hmnet_ros.settings import Settings


def describe_launch(task: str, parameters: type[Settings]) -> LaunchDescription:
    """Each parameter is also an argument, which overrides the parameter files if it is given."""
    arguments = [
        DeclareLaunchArgument(name, default_value=d.default_text, description=d.description)
        for name, d in LAUNCH_ARGUMENTS.items()
    ]
    arguments += [
        DeclareLaunchArgument(
            name, default_value="", description=f"{d.description} Unless set, {d.default_text}."
        )
        for name, d in parameters.declarations().items()
    ]
    return LaunchDescription(
        [*arguments, OpaqueFunction(function=_actions, args=[task, parameters])]
    )


def _actions(context: Any, task: str, parameters: type[Settings]) -> list[Any]:
    given = context.launch_configurations
    launch = {name: d.parse(name, given[name]) for name, d in LAUNCH_ARGUMENTS.items()}
    values = {"overload": "queue"} if launch["bag"] else {}
    values |= {
        name: d.parse(name, given[name])
        for name, d in parameters.declarations().items()
        if given[name]
    }
    # Unwrapped, text would be read as YAML once more.
    values = {
        name: ParameterValue(v, value_type=str) if isinstance(v, str) else v
        for name, v in values.items()
    }

    config = Path(get_package_share_directory("hmnet_ros"), "config")
    files = [
        config / f"{task}.yaml",
        *([Path(launch["params_file"]).expanduser()] if launch["params_file"] else []),
    ]
    if not files[-1].is_file():
        raise SettingError(f"the params_file {files[-1]} does not exist")
    name, namespace = f"hmnet_{task}", launch["namespace"] or None
    node = Node(
        package="hmnet_ros",
        executable=task,
        name=name,
        namespace=namespace,
        parameters=[*map(str, files), values | {"use_sim_time": launch["use_sim_time"]}],
        remappings=[("events", launch["events_topic"]), ("image_raw", launch["image_topic"])],
        output="screen",
        on_exit=_fail_with_process,
    )
    actions = [node]
    if launch["bag"]:
        actions.append(_player(launch, f"{name}/stats", namespace))
    if launch["rviz"]:
        actions.append(
            Node(
                package="rviz2",
                executable="rviz2",
                namespace=namespace,
                arguments=["-d", str(config / f"{task}.rviz")],
            )
        )
    return actions


def _player(launch: dict[str, Any], stats_topic: str, namespace: str | None) -> Any:
    options = [f"--follow={stats_topic}", *(["--clock"] if launch["use_sim_time"] else [])]
    for kind, plural in (("events", "events"), ("image", "images")):
        topic = launch[f"{kind}_topic"]
        options.append(f"--publish-{plural}={topic}")
        if (
            topic != LAUNCH_ARGUMENTS[f"{kind}_topic"].default
        ):  # it then also picks among the bag's topics
            options.append(f"--{kind}-topic={topic}")
    return Node(
        package="hmnet_ros",
        executable="hmnet",
        namespace=namespace,
        arguments=["play", str(Path(launch["bag"]).expanduser().absolute()), *options],
        output="screen",
        on_exit=_fail_with_process,
    )


def _fail_with_process(event: Any, context: Any) -> None:
    """``ros2 launch`` exits with an error only if something raises."""
    if event.returncode and not context.is_shutdown:
        raise HmnetError(f"{event.process_name} failed, for the reason above")
