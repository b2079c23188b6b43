"""The trip through ROS that the demo and the benchmark both make."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict
from typing import TYPE_CHECKING

from hmnet_ros.events.messages import IMAGE_TYPES
from hmnet_ros.options import ModelOptions
from hmnet_ros.recordings import Recording

if TYPE_CHECKING:
    from hmnet_ros.nodes.trial import Trial


def through_ros(
    recording: Recording, tasks: Mapping[str, ModelOptions], rate: float, **parameters: str
) -> list[Trial]:
    """Play into each task's node in turn, out of reach of any other ROS process."""
    from hmnet_ros.nodes.runtime import isolate, ros_running
    from hmnet_ros.nodes.trial import run_trial

    images = "".join(topic.name for topic in recording.topics if topic.type in IMAGE_TYPES)
    play = [str(recording.path.absolute()), f"--rate={rate}"]
    play += [f"--events-topic={recording.topics[0].name}", f"--image-topic={images}"]
    size = {"expected_width": recording.width, "expected_height": recording.height}
    isolate()
    with ros_running():
        return [
            run_trial(task, play, asdict(options) | size | parameters)
            for task, options in tasks.items()
        ]
