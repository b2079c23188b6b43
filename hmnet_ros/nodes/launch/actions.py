"""The launch description that every launch file returns."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction
from launch_ros.actions import Node

from hmnet_ros.common.tasks import parse_tasks
from hmnet_ros.errors import HmnetError, SettingError
from hmnet_ros.nodes.core.interfaces import DEPTH_IN, DEPTH_INFO_IN
from hmnet_ros.nodes.core.runtime import config_file, large_message_environment
from hmnet_ros.nodes.launch.arguments import COMMON_ARGUMENTS, LAUNCH_FILES, LaunchFile
from hmnet_ros.nodes.launch.plan import NodePlan

_RESPAWN_S = 2.0


def describe_launch(file_name: str) -> LaunchDescription:
    """Each node parameter is also an argument, which overrides the parameter files if given."""
    file = LAUNCH_FILES[file_name]
    arguments = []
    for name, d in (file.arguments | file.parameters).items():
        default, description = d.default_text, d.description
        if default and (name in file.parameters or name == "use_sim_time"):
            default, description = "", f"{description} Unless set, {default}."
        arguments.append(
            DeclareLaunchArgument(name, default_value=default, description=description)
        )
    return LaunchDescription([*arguments, OpaqueFunction(function=_actions, args=[file])])


def _actions(context: Any, file: LaunchFile) -> list[Any]:
    texts, declared = context.launch_configurations, file.arguments | file.parameters
    given = {name: d.parse(name, texts[name]) for name, d in declared.items() if texts[name]}
    launch: dict[str, Any] = {name: d.default for name, d in file.arguments.items()} | given
    launch["camera_info_topic"] = launch["camera_info_topic"] or re.sub(
        "[^/]*$", "camera_info", launch["events_topic"], count=1
    )
    if "camera_id" in launch:
        launch["namespace"] = launch["namespace"] or f"camera{launch['camera_id']}"
    nodes = parse_tasks(launch["tasks"]) if "tasks" in launch else file.nodes
    plans = [NodePlan(node, config_file(f"{node}.yaml"), given) for node in nodes]
    launch["use_sim_time"] = any(plan.use_sim_time for plan in plans)

    actions = [_node(plan, launch) for plan in plans]
    modelled = [each for each in nodes if each != "boxes3d"]
    if launch["bag"]:
        actions.append(_player(launch, modelled))
    if launch["rviz"]:
        actions += [_rviz(each, launch) for each in (["boxes3d"] if "boxes3d" in nodes else nodes)]
    return actions


def _node(plan: NodePlan, launch: dict[str, Any]) -> Any:
    def on_exit(event: Any, context: Any) -> None:
        if not (launch["respawn"] and plan.may_restart(event.returncode)):
            _fail_with_process(event, context)

    return Node(
        package="hmnet_ros",
        executable=plan.node,
        name=f"hmnet_{plan.node}",
        namespace=launch["namespace"] or None,
        parameters=plan.files,
        remappings=list(_topics(plan.node, launch).items()),
        output="screen",
        respawn=launch["respawn"],
        respawn_delay=_RESPAWN_S,
        on_exit=on_exit,
    )


def _topics(node: str, launch: dict[str, Any]) -> dict[str, str]:
    if node == "boxes3d":
        depth = {t.name: f"hmnet_depth/{t.name}" for t in (DEPTH_IN, DEPTH_INFO_IN)}
        return depth | {"detections": "hmnet_detection/detections"}
    topics = {
        "events": launch["events_topic"],
        "image_raw": launch["image_topic"],
        "camera_info": launch["camera_info_topic"],
    }
    if node == "tracking":
        topics["detections"] = launch["detections_topic"]
    if node == "autoware":
        fused = f"/perception/object_recognition/detection/rois{launch['camera_id']}"
        topics["~/rois"] = launch["rois_topic"] or fused
    return topics


def _player(launch: dict[str, Any], nodes: list[str]) -> Any:
    bag = Path(launch["bag"]).expanduser().absolute()
    if not bag.exists():
        raise SettingError(f"the recording {bag} does not exist")
    options = [
        "--follow=" + ",".join(f"hmnet_{node}/stats" for node in nodes),
        f"--publish-events={launch['events_topic']}",
        f"--publish-images={launch['image_topic']}",
        f"--publish-camera-info={launch['camera_info_topic']}",
        "--clock" if launch["use_sim_time"] else "--no-clock",
    ]
    for name in ("events_topic", "image_topic"):  # a topic that the user names is also the bag's
        if launch[name] != COMMON_ARGUMENTS[name].default:
            options.append(f"--{name.replace('_', '-')}={launch[name]}")
    return Node(
        package="hmnet_ros",
        executable="hmnet",
        namespace=launch["namespace"] or None,
        arguments=["play", str(bag), *options],
        output="screen",
        on_exit=_fail_with_process,
    )


def _rviz(node: str, launch: dict[str, Any]) -> Any:
    if node == "boxes3d":
        arguments = ["-d", config_file("boxes3d.rviz"), "-f", launch["fixed_frame"]]
        remappings = []
    else:
        arguments = ["-d", config_file("overlay.rviz")]
        remappings = [("overlay", f"hmnet_{node}/debug/image")]
    return Node(
        package="rviz2",
        executable="rviz2",
        name=f"rviz_{node}",
        namespace=launch["namespace"] or None,
        arguments=arguments,
        parameters=[{"use_sim_time": launch["use_sim_time"]}],
        remappings=remappings,
        additional_env=large_message_environment(),
    )


def _fail_with_process(event: Any, context: Any) -> None:
    """``ros2 launch`` exits with an error only if something raises."""
    if event.returncode and not context.is_shutdown:
        raise HmnetError(f"{event.process_name} failed, for the reason above")
