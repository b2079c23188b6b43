"""The nodes' topics, each declared once. The nodes and the manual both derive from this."""

from __future__ import annotations

from typing import NamedTuple

from hmnet_ros.events.messages import CAMERA_INFO, EVENT_PACKET, IMAGE

_BOXES = "vision_msgs/msg/Detection2DArray"
_LABEL_INFO = "vision_msgs/msg/LabelInfo"


class Topic(NamedTuple):
    name: str
    """Before remapping."""
    type: str
    depth: int
    description: str
    latched: bool = False
    order: bool = False
    """An input that must not be lost, and so is reliable."""


def _camera_output(name: str, description: str) -> tuple[Topic, Topic]:
    """``image`` and ``camera_info`` under one name, as image_transport expects."""
    info = "The event camera's, under the image's header. Without one, only the size."
    return Topic(f"{name}/image", IMAGE, 20, description), Topic(
        f"{name}/camera_info", CAMERA_INFO, 20, info
    )


EVENTS = Topic("events", EVENT_PACKET, 1000, "Or any other event type that the publisher offers.")
FRAMES = Topic("image_raw", IMAGE, 100, "Or `CompressedImage`. Optional, except for tracking.")
CALIBRATION = Topic("camera_info", CAMERA_INFO, 5, "The event camera's. `calibration` replaces it.")
PREVIEW = Topic(
    "~/debug/image", IMAGE, 1, "An `rgb8` overlay, drawn only while it has a subscriber."
)
STATS = Topic("~/stats", "hmnet_ros/msg/Stats", 10, "Latency, rates and losses, at 10 Hz.")
DIAGNOSTICS = Topic(
    "/diagnostics", "diagnostic_msgs/msg/DiagnosticArray", 10, "Any fault and its remedy, at 1 Hz."
)

DETECTIONS = Topic(
    "~/detections",
    _BOXES,
    200,
    "Also when empty. `class_id` is the class's name, and `id` the object's.",
)
CLASSES = Topic("~/label_info", _LABEL_INFO, 1, "The classes and the threshold.", latched=True)
LABELS = _camera_output("~/labels", "`mono8` class indices, not rectified.")
LABEL_CLASSES = Topic("~/labels/label_info", _LABEL_INFO, 1, "The classes.", latched=True)
DEPTH = _camera_output("~/depth", "`32FC1` metres along the optical axis, not rectified.")

TRACK = Topic("~/track", "hmnet_ros/msg/Track", 100, "The target's state, for each frame.")
TARGET = Topic("~/target", "vision_msgs/msg/BoundingBox2D", 1, "The box to follow.", order=True)
TARGET_ID = Topic(
    "~/target_id", "std_msgs/msg/String", 1, "The id of the detection to follow.", order=True
)
DETECTIONS_IN = Topic("detections", _BOXES, 50, "A detection node's.")

ROIS = Topic(
    "~/rois", "tier4_perception_msgs/msg/DetectedObjectsWithFeature", 10, "Also when empty."
)
ROIS_INFO = Topic(
    "~/camera_info",
    CAMERA_INFO,
    5,
    "The camera that the ROIs belong to, in a form that fusion takes.",
)
TIMINGS = tuple(
    Topic(f"~/debug/{name}_ms", "autoware_internal_debug_msgs/msg/Float64Stamped", 1, text)
    for name, text in (
        ("processing_time", "Since the packet arrived. All three need that package installed."),
        ("cyclic_time", "Since the result before."),
        ("pipeline_latency", "Since the stamp."),
    )
)

DEPTH_IN = Topic("depth/image", IMAGE, 5, "`32FC1` metres, in the detections' pixels.")
DEPTH_INFO_IN = Topic("depth/camera_info", CAMERA_INFO, 5, "With the depth's stamps.")
SOLIDS = Topic(
    "~/detections", "vision_msgs/msg/Detection3DArray", 20, "In the camera's optical frame."
)
MARKERS = Topic("~/markers", "visualization_msgs/msg/MarkerArray", 1, "The same, for RViz.")


class Interface(NamedTuple):
    inputs: tuple[Topic, ...]
    outputs: tuple[Topic, ...]


WITH_A_MODEL = Interface((EVENTS, FRAMES), (PREVIEW, STATS, DIAGNOSTICS))
"""What every node but ``boxes3d`` has, beside its own."""
INTERFACES = {
    "detection": Interface((), (DETECTIONS, CLASSES)),
    "segmentation": Interface((CALIBRATION,), (*LABELS, LABEL_CLASSES)),
    "depth": Interface((CALIBRATION,), DEPTH),
    "tracking": Interface((TARGET, TARGET_ID, DETECTIONS_IN), (TRACK, DETECTIONS)),
    "autoware": Interface((CALIBRATION,), (ROIS, ROIS_INFO, *TIMINGS, DETECTIONS, CLASSES)),
    "boxes3d": Interface((DETECTIONS_IN, DEPTH_IN, DEPTH_INFO_IN), (SOLIDS, MARKERS, DIAGNOSTICS)),
}
