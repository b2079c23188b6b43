"""The launch description that every launch file returns."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Any

from ament_index_python.packages import get_package_share_directory
from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from hmnet_ros.errors import HmnetError, SettingError
from hmnet_ros.nodes.parameters import (
    LAUNCH_ARGUMENTS,
    PERCEPTION_ARGUMENTS,
    TRACKING_ARGUMENTS,
    parameters_of,
)
from hmnet_ros.settings import Declaration
from hmnet_ros.tasks import parse_tasks


def describe_launch(task: str | None = None) -> LaunchDescription:
    """For one task, or for those that the ``tasks`` argument names.

    Each node parameter is also an argument, which overrides the parameter files if it is given.
    """
    own = LAUNCH_ARGUMENTS | ({} if task else PERCEPTION_ARGUMENTS)
    own |= TRACKING_ARGUMENTS if task in (None, "tracking") else {}
    parameters = {
        name: d for name, d in parameters_of(task).declarations().items() if task or name != "model"
    }
    arguments = [
        DeclareLaunchArgument(name, default_value=d.default_text, description=d.description)
        for name, d in own.items()
    ]
    arguments += [
        DeclareLaunchArgument(
            name, default_value="", description=f"{d.description} Unless set, {d.default_text}."
        )
        for name, d in parameters.items()
    ]
    return LaunchDescription(
        [*arguments, OpaqueFunction(function=_actions, args=[task, own, parameters])]
    )


def _actions(
    context: Any, task: str | None, own: dict[str, Declaration], parameters: dict[str, Declaration]
) -> list[Any]:
    given = context.launch_configurations
    launch = {name: d.parse(name, given[name]) for name, d in own.items()}
    launch["camera_info_topic"] = launch["camera_info_topic"] or re.sub(
        "[^/]*$", "camera_info", launch["events_topic"], count=1
    )
    tasks = [task] if task else parse_tasks(launch["tasks"])
    values = {"overload": "queue"} if launch["bag"] else {}
    values |= {name: d.parse(name, given[name]) for name, d in parameters.items() if given[name]}

    actions = [_node(each, launch, values, len(tasks)) for each in tasks]
    if launch["bag"]:
        actions.append(_player(launch, tasks))
    if launch["rviz"]:
        actions += [_rviz(each, launch) for each in tasks]
    return actions


def _config(name: str) -> str:
    return str(Path(get_package_share_directory("hmnet_ros"), "config", name))


def _node(task: str, launch: dict[str, Any], values: dict[str, Any], nodes: int) -> Any:
    files = [_config(f"{task}.yaml")]
    if launch["params_file"]:
        files.append(str(Path(launch["params_file"]).expanduser()))
        if not Path(files[-1]).is_file():
            raise SettingError(f"the params_file {files[-1]} does not exist")
    values = {name: v for name, v in values.items() if name in parameters_of(task).declarations()}
    values |= {"use_sim_time": launch["use_sim_time"]}
    if launch.get(f"{task}_model"):
        values["model"] = launch[f"{task}_model"]
    # Unwrapped, text would be read as YAML once more.
    values = {
        name: ParameterValue(v, value_type=str) if isinstance(v, str) else v
        for name, v in values.items()
    }
    share_of_cores = str(max(1, len(os.sched_getaffinity(0)) // nodes))
    return Node(
        package="hmnet_ros",
        executable=task,
        name=f"hmnet_{task}",
        namespace=launch["namespace"] or None,
        parameters=[*files, values],
        remappings=[
            ("events", launch["events_topic"]),
            ("image_raw", launch["image_topic"]),
            ("camera_info", launch["camera_info_topic"]),
            ("detections", launch.get("detections_topic", "detections")),
        ],
        additional_env={"OMP_NUM_THREADS": os.environ.get("OMP_NUM_THREADS", share_of_cores)}
        if nodes > 1
        else {},
        output="screen",
        on_exit=_fail_with_process,
    )


def _player(launch: dict[str, Any], tasks: list[str]) -> Any:
    bag = Path(launch["bag"]).expanduser().absolute()
    if not bag.exists():
        raise SettingError(f"the recording {bag} does not exist")
    options = [
        "--follow=" + ",".join(f"hmnet_{task}/stats" for task in tasks),
        f"--publish-events={launch['events_topic']}",
        f"--publish-images={launch['image_topic']}",
        f"--publish-camera-info={launch['camera_info_topic']}",
        "--clock" if launch["use_sim_time"] else "--no-clock",
    ]
    for name in ("events_topic", "image_topic"):  # a topic that the user names is also the bag's
        if launch[name] != LAUNCH_ARGUMENTS[name].default:
            options.append(f"--{name.replace('_', '-')}={launch[name]}")
    return Node(
        package="hmnet_ros",
        executable="hmnet",
        namespace=launch["namespace"] or None,
        arguments=["play", str(bag), *options],
        output="screen",
        on_exit=_fail_with_process,
    )


def _rviz(task: str, launch: dict[str, Any]) -> Any:
    return Node(
        package="rviz2",
        executable="rviz2",
        name=f"rviz_{task}",
        namespace=launch["namespace"] or None,
        arguments=["-d", _config("overlay.rviz")],
        remappings=[("overlay", f"hmnet_{task}/debug/image")],
    )


def _fail_with_process(event: Any, context: Any) -> None:
    """``ros2 launch`` exits with an error only if something raises."""
    if event.returncode and not context.is_shutdown:
        raise HmnetError(f"{event.process_name} failed, for the reason above")
