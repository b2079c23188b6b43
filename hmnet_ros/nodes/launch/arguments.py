"""The launch files: which nodes each may run, and its arguments beside their parameters."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from hmnet_ros.common.settings import Declaration
from hmnet_ros.common.tasks import HMNET_TASKS, TASKS
from hmnet_ros.nodes.core.parameters import NODES

COMMON_ARGUMENTS = {
    "events_topic": Declaration("/event_camera/events", "The events to read."),
    "image_topic": Declaration("/event_camera/image_raw", "The frames to read, raw or compressed."),
    "camera_info_topic": Declaration(
        "", "The event camera's calibration. By default, the one beside the events."
    ),
    "namespace": Declaration("", "The node's namespace."),
    "params_file": Declaration("", "A parameter file to read after the package's own."),
    "use_sim_time": Declaration(False, "Follow /clock. With a bag, also publish it."),
    "bag": Declaration("", "A recording to play, no faster than the node can follow."),
    "rviz": Declaration(False, "Show the results in RViz."),
    "respawn": Declaration(
        False, "Restart a node that dies after it has started, instead of ending the whole launch."
    ),
}
_TRACKING = {
    "detections_topic": Declaration("hmnet_detection/detections", "Where target_id is looked up."),
}


class LaunchFile(NamedTuple):
    nodes: tuple[str, ...]
    own_arguments: dict[str, Declaration]

    @property
    def arguments(self) -> dict[str, Declaration]:
        return COMMON_ARGUMENTS | self.own_arguments

    @property
    def parameters(self) -> dict[str, Declaration]:
        """Those of its nodes, which are arguments too. Several nodes cannot share a model."""
        return {
            name: declaration
            for node in self.nodes
            for name, declaration in NODES[node].declarations().items()
            if name != "model" or len(self.nodes) == 1
        }


def _models(*tasks: str) -> dict[str, Declaration]:
    return {f"{task}_model": Declaration("", f"The {task} node's model.") for task in tasks}


LAUNCH_FILES = {
    **{task: LaunchFile((task,), {}) for task in HMNET_TASKS},
    "tracking": LaunchFile(("tracking",), _TRACKING),
    "perception": LaunchFile(
        tuple(TASKS),
        {"tasks": Declaration(",".join(HMNET_TASKS), f"Some of {', '.join(TASKS)}.")}
        | _models(*TASKS)
        | _TRACKING,
    ),
    "boxes3d": LaunchFile(
        ("detection", "depth", "boxes3d"),
        _models("detection", "depth")
        | {
            "fixed_frame": Declaration("camera", "For RViz: the events' frame id, or one above it.")
        },
    ),
    "autoware": LaunchFile(
        ("autoware",),
        {
            "camera_id": Declaration(0, "The N of Autoware's rois topic.", limits=(0, 99)),
            "rois_topic": Declaration(
                "", "Where to publish the ROIs. By default, on the roisN that fusion reads."
            ),
            "namespace": Declaration("", "The node's namespace. By default, cameraN."),
            "respawn": replace(COMMON_ARGUMENTS["respawn"], default=True),
        },
    ),
}
