"""The nodes' parameters. ROS descriptors, launch arguments and the manual are built from these."""

from __future__ import annotations

from dataclasses import dataclass

from hmnet_ros.common.options import ModelOptions
from hmnet_ros.common.settings import Settings, setting
from hmnet_ros.common.tasks import SHARED_MODEL, TASKS
from hmnet_ros.errors import SettingError
from hmnet_ros.geometry.registration_options import RegistrationOptions


@dataclass(frozen=True)
class NodeParameters(RegistrationOptions, ModelOptions):
    """The parameters of every node that runs a model."""

    calibration: str = setting(
        "",
        "The path of the event camera's calibration, as the YAML file that camera_calibration "
        "writes. If it is empty, the calibration is read from the camera_info topic.",
    )
    frame_id: str = setting(
        "",
        "The frame id to put on the results. If it is empty, the results get the frame id of the "
        "events.",
    )
    use_frames: bool = setting(
        True,
        "Whether the node subscribes to the camera's frames. Set it to false for a camera that "
        "sends only events, so that the node does not warn about missing frames.",
    )
    overload: str = setting(
        "drop",
        "What the node does when the model cannot keep up. With drop, it stays current: it "
        "publishes less often, then takes longer steps, and finally drops the oldest events. With "
        "queue, it processes every message, and its results come late.",
        choices=("drop", "queue"),
    )
    min_publish_rate: float = setting(
        20.0,
        "When the model cannot keep up and overload is drop, the node lowers its publishing rate "
        "to this value to save time.",
        "Hz",
        (0.1, 200),
        live=True,
    )
    max_queue_mb: int = setting(
        512,
        "How much memory the messages that wait to be processed may use. Beyond this the oldest "
        "are dropped, even if overload is queue.",
        "MiB",
        (1, 65536),
    )
    debug_rate: float = setting(
        20.0,
        "How often the debug image is drawn. It is drawn only while someone subscribes.",
        "Hz",
        (0.1, 100),
        live=True,
    )
    expected_width: int = setting(
        346,
        "The sensor width for which the model is prepared at start-up. A sensor of another size "
        "works too, but its first packet then takes about a second longer.",
        "px",
        (1, 2048),
    )
    expected_height: int = setting(
        260,
        "The sensor height for which the model is prepared at start-up. It goes together with "
        "expected_width.",
        "px",
        (1, 2048),
    )
    autostart: bool = setting(
        True,
        "Whether the node configures and activates itself when it starts. Set it to false if a "
        "lifecycle manager does that.",
    )


@dataclass(frozen=True)
class TrackingParameters(NodeParameters):
    target: str = setting(
        "",
        "The box around the object to follow, written as x1,y1,x2,y2 in the sensor's pixels. "
        "Setting it again starts a new target.",
        live=True,
    )
    target_id: int = setting(
        0,
        "The id of a detection to follow. The node takes that object's box from the detections "
        "topic. 0 chooses no detection.",
        limits=(0, 2**53),
        live=True,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.use_frames:
            raise SettingError("tracking needs frames, so use_frames must be true")


@dataclass(frozen=True)
class AutowareParameters(NodeParameters):
    model: str = setting(
        "",
        "The detection model to run: the name of a model in the zoo, or the path of a checkpoint. "
        "You must set it, because this node never chooses a model itself.",
    )
    device: str = setting(
        "",
        "Where the model runs: cpu, cuda or cuda:N. You must set it, because this node never "
        "chooses a device itself.",
    )
    publish_rate: float = setting(
        10.0,
        "How many results to publish per second. Set it to the rate of the lidar that the results "
        "are fused with.",
        "Hz",
        (0.1, 200),
        live=True,
    )
    publish_phase: float = setting(
        0.0,
        "The offset of the results' stamps from whole multiples of the publishing period, in ROS "
        "time. At 10 Hz, a value of 50 gives stamps near 0.05 s, 0.15 s and so on. Choose the "
        "moment at which the lidar sweeps this camera's view.",
        "ms",
        (-10_000, 10_000),
        live=True,
    )
    rectify: bool = setting(
        True,
        "Whether the ROIs are corrected for lens distortion, which needs a calibration. If it is "
        "false, they stay in the pixels of the distorted image.",
        live=True,
    )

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
        30.0,
        "The largest difference between the stamps of detections and of a depth image at which "
        "the two are still combined.",
        "ms",
        (1, 1000),
    )


NODES: dict[str, type[Settings]] = {
    "detection": NodeParameters,
    "segmentation": NodeParameters,
    "depth": NodeParameters,
    "tracking": TrackingParameters,
    "autoware": AutowareParameters,
    "boxes3d": Boxes3dParameters,
}
"""The parameters of each executable. Its ROS node is called ``hmnet_<key>``."""


def shared_model(task: str, model: str) -> str:
    """The model of which ``model`` names a head. Tasks that get the same one can run together."""
    bundled = model in ("auto", TASKS[task].bundled_model) and not TASKS[task].needs_target
    return SHARED_MODEL if bundled else model
