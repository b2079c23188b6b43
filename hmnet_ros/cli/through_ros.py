"""The trip through ROS that the demo and the benchmark both make."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Mapping
from dataclasses import asdict
from typing import TYPE_CHECKING

from hmnet_ros.common.options import ModelOptions
from hmnet_ros.recordings import Recording

if TYPE_CHECKING:
    from hmnet_ros.nodes.trial import Trial


def through_ros(
    arguments: Namespace,
    recording: Recording,
    tasks: Mapping[str, ModelOptions],
    rate: float,
    **parameters: str,
) -> list[Trial]:
    """Play a command's recording into each task's node in turn, out of reach of other nodes."""
    from hmnet_ros.nodes.core.runtime import isolate, ros_running
    from hmnet_ros.nodes.trial import run_trial

    topics = {"events": arguments.events_topic, "image": arguments.image_topic}
    play = [str(recording.path.absolute()), f"--rate={rate}"]
    play += [f"--{kind}-topic={name}" for kind, name in topics.items() if name is not None]
    play += [f"--sensor={recording.width}x{recording.height}"]
    play += [f"--time-unit={arguments.time_unit}"] if arguments.time_unit else []
    size = {"expected_width": recording.width, "expected_height": recording.height}
    isolate()
    with ros_running():
        return [
            run_trial(task, play, asdict(options) | size | parameters)
            for task, options in tasks.items()
        ]
