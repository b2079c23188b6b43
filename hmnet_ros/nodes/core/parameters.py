"""The nodes' parameters."""

from __future__ import annotations

from dataclasses import dataclass

from hmnet_ros.common.options import ModelOptions
from hmnet_ros.common.settings import Settings, setting
from hmnet_ros.errors import SettingError


@dataclass(frozen=True)
class NodeParameters(ModelOptions):
    frame_id: str = setting(
        "", "The frame id of the results. By default, it is that of the events."
    )
    use_frames: bool = setting(
        True, "Set it to false for a camera that sends no frames, so that none are awaited."
    )
    overload: str = setting(
        "drop",
        "When behind: drop stays current, and queue keeps everything.",
        choices=("drop", "queue"),
    )
    min_publish_rate: float = setting(
        20.0, "The floor of publish_rate under overload.", "Hz", (0.1, 200), live=True
    )
    max_queue_mb: int = setting(
        512, "Past this, the oldest waiting messages are dropped.", "MiB", (1, 65536)
    )
    debug_rate: float = setting(
        20.0, "Of the overlay, while it has a subscriber.", "Hz", (0.1, 100), live=True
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
class CalibratedParameters(NodeParameters):
    calibration: str = setting(
        "", "The event camera's camera_calibration YAML file. It is used instead of camera_info."
    )


@dataclass(frozen=True)
class TrackingParameters(NodeParameters):
    target: str = setting("", "The box to follow, as x1,y1,x2,y2 in pixels.", live=True)
    target_id: int = setting(
        0, "The id of the detection to follow. 0 is none.", limits=(0, 2**53), live=True
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.use_frames:
            raise SettingError("tracking needs frames, so use_frames must be true")


@dataclass(frozen=True)
class AutowareParameters(CalibratedParameters):
    model: str = setting("", "A name from the zoo, or a checkpoint's path. It must be given.")
    device: str = setting("", "cpu, cuda or cuda:N. It must be given.")
    publish_rate: float = setting(10.0, "The lidar's rate.", "Hz", (0.1, 200), live=True)
    publish_phase: float = setting(
        0.0,
        "Stamps lie this long after whole periods of ROS time.",
        "ms",
        (-10_000, 10_000),
        live=True,
    )
    rectify: bool = setting(True, "false leaves the boxes in the distorted image.", live=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if {self.model, self.device} & {"", "auto"}:
            raise SettingError(
                "for a vehicle, name both the model and the device, as in "
                "model:=gen1-b1 device:=cuda: neither is chosen automatically"
            )


@dataclass(frozen=True)
class Boxes3dParameters(Settings):
    slop: float = setting(
        30.0, "The most by which the stamps of detections and depth may differ.", "ms", (1, 1000)
    )


NODES: dict[str, type[Settings]] = {
    "detection": NodeParameters,
    "segmentation": CalibratedParameters,
    "depth": CalibratedParameters,
    "tracking": TrackingParameters,
    "autoware": AutowareParameters,
    "boxes3d": Boxes3dParameters,
}
"""Each is an executable, whose node has that name after ``hmnet_``."""
