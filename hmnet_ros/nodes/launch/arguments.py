"""The arguments of each launch file."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from hmnet_ros.common.settings import Declaration
from hmnet_ros.common.tasks import HMNET_TASKS, TASKS
from hmnet_ros.nodes.core.parameters import NODES

COMMON_ARGUMENTS = {
    "events_topic": Declaration(
        "/event_camera/events", "The topic on which the camera's driver publishes its events."
    ),
    "image_topic": Declaration(
        "/event_camera/image_raw",
        "The topic on which the camera's driver publishes its frames, which may be raw or "
        "compressed.",
    ),
    "camera_info_topic": Declaration(
        "",
        "The topic of the event camera's calibration. If it is empty, camera_info in the same "
        "namespace as events_topic is used.",
    ),
    "namespace": Declaration(
        "", "The namespace in which the nodes are started. Give each camera its own."
    ),
    "params_file": Declaration(
        "",
        "The path of your own parameter file. Its values override the defaults, and launch "
        "arguments override its values.",
    ),
    "use_sim_time": Declaration(
        False,
        "Whether the nodes take their time from /clock. If bag is set too, the player publishes "
        "/clock.",
    ),
    "bag": Declaration(
        "",
        "The path of a recording to play into the nodes instead of a live camera. Playback pauses "
        "whenever a node falls behind. The launch ends with the recording, unless RViz is open.",
    ),
    "loop": Declaration(False, "Whether to start the recording of bag again each time it ends."),
    "rate": Declaration(
        1.0,
        "How fast to play the recording of bag, as a multiple of real time.",
        limits=(0.001, 1000),
    ),
    "record": Declaration(
        "",
        "The path of a new MCAP bag in which to store the camera's topics and the nodes' results.",
    ),
    "rviz": Declaration(False, "Whether to open RViz and show the results."),
    "respawn": Declaration(
        False,
        "Whether to restart a node that dies while it runs. If it is false, or if the node cannot "
        "start at all, the whole launch ends with an error.",
    ),
}
_IN_3D = {
    "fixed_frame": Declaration(
        "camera",
        "The fixed frame of RViz. Use the frame id of the events, or a frame that TF connects to "
        "it.",
    )
}
_TRACKING = {
    "detections_topic": Declaration(
        "hmnet_detection/detections",
        "The topic of the detections among which the tracking node looks for target_id.",
    ),
}


class LaunchFile(NamedTuple):
    nodes: tuple[str, ...]
    """The nodes that it may start, as keys of ``NODES``."""
    own_arguments: dict[str, Declaration]

    @property
    def arguments(self) -> dict[str, Declaration]:
        return COMMON_ARGUMENTS | self.own_arguments

    @property
    def parameters(self) -> dict[str, Declaration]:
        """Its nodes' parameters, which are arguments too."""
        return {
            name: declaration
            for node in self.nodes
            for name, declaration in NODES[node].declarations().items()
        }

    def declared_arguments(self) -> Iterator[tuple[str, str, str]]:
        """The name, the default and the description of each argument, as ``ros2 launch`` gets them.

        A node parameter's default is left empty, or it would override the user's parameter file.
        """
        for name, declaration in (self.arguments | self.parameters).items():
            default, description = declaration.default_text, declaration.description
            if default and (name in self.parameters or name == "use_sim_time"):
                default, description = "", f"{description} The default is {default}."
            yield name, default, description


def _models(*tasks: str) -> dict[str, Declaration]:
    text = (
        "The model that the {} node runs: the name of a model in the zoo, or the path of a "
        "checkpoint. If it is empty, the model parameter decides."
    )
    return {f"{task}_model": Declaration("", text.format(task)) for task in tasks}


LAUNCH_FILES = {
    **{task: LaunchFile((task,), {}) for task in HMNET_TASKS},
    "depth": LaunchFile(("depth",), _IN_3D),
    "tracking": LaunchFile(("tracking",), _TRACKING),
    "perception": LaunchFile(
        tuple(TASKS),
        {
            "tasks": Declaration(
                ",".join(HMNET_TASKS),
                "The tasks for which to start a node, separated by commas. "
                f"The choices are {', '.join(TASKS)}.",
            )
        }
        | _models(*TASKS)
        | _TRACKING
        | _IN_3D,
    ),
    "boxes3d": LaunchFile(
        ("detection", "depth", "boxes3d"),
        _models("detection", "depth") | _IN_3D,
    ),
    "autoware": LaunchFile(
        ("autoware",),
        {
            "camera_id": Declaration(
                0,
                "The number by which Autoware knows this camera. It is the N in the default "
                "namespace cameraN and in the default topic roisN.",
                limits=(0, 99),
            ),
            "rois_topic": Declaration(
                "",
                "The topic on which the ROIs are published. If it is empty, they go to "
                "/perception/object_recognition/detection/roisN, which Autoware's fusion reads.",
            ),
            "namespace": Declaration(
                "",
                "The namespace in which the node is started. If it is empty, cameraN is used, "
                "where N is camera_id.",
            ),
            "respawn": replace(COMMON_ARGUMENTS["respawn"], default=True),
        },
    ),
}
