"""The nodes' parameters, and the arguments of their launch files."""

from __future__ import annotations

from dataclasses import dataclass

from hmnet_ros.options import ModelOptions
from hmnet_ros.settings import Declaration, setting
from hmnet_ros.tasks import HMNET_TASKS, TASKS

LAUNCH_ARGUMENTS = {
    "events_topic": Declaration("/event_camera/events", "The events to read."),
    "image_topic": Declaration("/event_camera/image_raw", "The frames to read, raw or compressed."),
    "camera_info_topic": Declaration(
        "", "The event camera's calibration. By default, the one beside the events."
    ),
    "namespace": Declaration("", "The node's namespace."),
    "params_file": Declaration("", "A parameter file to read after the package's own."),
    "use_sim_time": Declaration(False, "Follow /clock. With a bag, also publish it."),
    "bag": Declaration("", "A recording to play, no faster than the node can follow."),
    "rviz": Declaration(False, "Show the overlay in RViz."),
}
TRACKING_ARGUMENTS = {
    "detections_topic": Declaration("hmnet_detection/detections", "Where target_id is looked up."),
}
PERCEPTION_ARGUMENTS = {
    "tasks": Declaration(",".join(HMNET_TASKS), f"Some of {', '.join(TASKS)}."),
    **{f"{task}_model": Declaration("", f"The {task} node's model.") for task in TASKS},
}


@dataclass(frozen=True)
class NodeParameters(ModelOptions):
    overload: str = setting(
        "drop",
        "When behind: drop stays current, and queue keeps everything.",
        choices=("drop", "queue"),
    )
    min_publish_rate: float = setting(
        20.0, "The floor of publish_rate under overload.", "Hz", (0.1, 200)
    )
    max_queue_mb: int = setting(
        512, "Past this, the oldest waiting messages are dropped.", "MiB", (1, 65536)
    )
    debug_rate: float = setting(
        20.0, "Of the overlay, while it has a subscriber.", "Hz", (0.1, 100)
    )
    expected_width: int = setting(
        346,
        "The sensor to prepare for. Another size costs about a second at its first packet.",
        "px",
        (1, 2048),
    )
    expected_height: int = setting(260, "See expected_width.", "px", (1, 2048))
    autostart: bool = setting(True, "Configure and activate without a lifecycle manager.")


@dataclass(frozen=True)
class TrackingParameters(NodeParameters):
    target: str = setting("", "The box to follow, as x1,y1,x2,y2 in pixels.", live=True)
    target_id: int = setting(
        0, "The id of the detection to follow. 0 is none.", limits=(0, 2**53), live=True
    )


def parameters_of(task: str | None) -> type[NodeParameters]:
    """None stands for any task."""
    return NodeParameters if task in HMNET_TASKS else TrackingParameters
