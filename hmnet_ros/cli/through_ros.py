"""The trip through ROS that the demo and the benchmark both make."""

from __future__ import annotations

from dataclasses import asdict
from typing import TYPE_CHECKING

from hmnet_ros.events.messages import IMAGE_TYPES
from hmnet_ros.options import DetectorOptions
from hmnet_ros.recordings import Recording

if TYPE_CHECKING:
    from hmnet_ros.nodes.trial import Trial


def through_ros(recording: Recording, options: DetectorOptions, rate: float = 1.0) -> Trial:
    """Play into a node, both out of reach of any other ROS process."""
    from hmnet_ros.nodes.runtime import isolate, ros_running
    from hmnet_ros.nodes.trial import run_trial

    images = "".join(topic.name for topic in recording.topics if topic.type in IMAGE_TYPES)
    source = [
        str(recording.path.absolute()),
        f"--events-topic={recording.topics[0].name}",
        f"--image-topic={images}",
    ]
    size = {"expected_width": recording.width, "expected_height": recording.height}
    isolate()
    with ros_running():
        return run_trial([*source, f"--rate={rate}"], asdict(options) | size)
