"""The nodes' topics and exit statuses. The nodes and the manual are both built from this file."""

from __future__ import annotations

from typing import NamedTuple

from hmnet_ros.events.messages import CAMERA_INFO, EVENT_PACKET, IMAGE

CANNOT_START, DIED = 1, 2
"""The exit status of a node that fails before it runs, and of one that fails later."""
_BOXES = "vision_msgs/msg/Detection2DArray"
_LABEL_INFO = "vision_msgs/msg/LabelInfo"


class TopicSpec(NamedTuple):
    """The declaration of one of a node's topics."""

    name: str
    """The name before any remapping."""
    type: str
    depth: int
    """The length of the QoS history."""
    description: str
    latched: bool = False
    """Whether an output is transient local, so that late subscribers get its last message."""
    reliable: bool = False
    """Whether an input is reliable instead of best effort. Outputs always are."""


def _image_with_info(name: str, description: str) -> tuple[TopicSpec, TopicSpec]:
    """``image`` and ``camera_info`` under one name, as image_transport expects."""
    info = (
        "The event camera's calibration, with the same header as the image. With `focal_px`, it "
        "is a pinhole camera of that focal length. With neither, only the size is filled in."
    )
    return (
        TopicSpec(f"{name}/image", IMAGE, 20, description),
        TopicSpec(f"{name}/camera_info", CAMERA_INFO, 20, info),
    )


def _timing(name: str, description: str) -> TopicSpec:
    package = "autoware_internal_debug_msgs"
    text = f"{description} It is published only if `{package}` is installed."
    return TopicSpec(f"~/debug/{name}_ms", f"{package}/msg/Float64Stamped", 1, text)


EVENTS = TopicSpec(
    "events",
    EVENT_PACKET,
    1000,
    "The camera's events. If the publisher uses another supported type, such as "
    "`dvs_msgs/EventArray`, the node switches to that type.",
)
FRAMES = TopicSpec(
    "image_raw",
    IMAGE,
    100,
    "The camera's frames. `sensor_msgs/CompressedImage` works too. The tracking node needs frames, "
    "and the other nodes also run without them. A separate frame camera's calibration is read "
    "from the `camera_info` beside this topic.",
)
CALIBRATION = TopicSpec(
    "camera_info",
    CAMERA_INFO,
    5,
    "The event camera's calibration. If the `calibration` parameter names a file, that file is "
    "used instead.",
)
DEBUG_IMAGE = TopicSpec(
    "~/debug/image",
    IMAGE,
    1,
    "An `rgb8` image of the latest result, drawn over the camera's input. It is drawn only while "
    "someone subscribes.",
)
STATS = TopicSpec(
    "~/stats",
    "hmnet_ros/msg/Stats",
    10,
    "The node's latency, rates and counts of lost input. It is published 10 times per second.",
)
DIAGNOSTICS = TopicSpec(
    "/diagnostics",
    "diagnostic_msgs/msg/DiagnosticArray",
    10,
    "The node's status, with the cause of any fault and what to do about it. It is published once "
    "per second.",
)

DETECTIONS = TopicSpec(
    "~/detections",
    _BOXES,
    200,
    "The boxes, in the sensor's pixels. A message is published even when there are none. "
    "`class_id` holds the name of the class, and `id` stays the same while an object is followed.",
)
OUTLINES = TopicSpec(
    "~/image_markers",
    "visualization_msgs/msg/ImageMarker",
    20,
    "The outlines of the same boxes, which Foxglove draws over the camera's image. They are made "
    "only while someone subscribes.",
)
CLASSES = TopicSpec(
    "~/label_info",
    _LABEL_INFO,
    1,
    "The names of the model's classes, and the score threshold that is in use.",
    latched=True,
)
LABELS = _image_with_info(
    "~/labels",
    "A `mono8` image in which each pixel holds the index of its class. It is not rectified.",
)
LABEL_CLASSES = TopicSpec(
    "~/labels/label_info",
    _LABEL_INFO,
    1,
    "The name of the class that each index stands for.",
    latched=True,
)
DEPTH = _image_with_info(
    "~/depth",
    "A `32FC1` image in which each pixel holds its depth along the optical axis, in metres. It is "
    "not rectified, and it is withheld while the focal length is needed and unknown.",
)
POINTS = TopicSpec(
    "~/points",
    "sensor_msgs/msg/PointCloud2",
    1,
    "The depth as an organised point cloud in the camera's optical frame. It needs a calibration "
    "or `focal_px`, and is made only while someone subscribes.",
)

TRACK = TopicSpec(
    "~/track",
    "hmnet_ros/msg/Track",
    100,
    "The target's box and score, and whether it is being tracked or is lost. There is one message "
    "for each frame, unless publish_rate or overload leaves some out.",
)
TARGET = TopicSpec(
    "~/target",
    "vision_msgs/msg/BoundingBox2D",
    1,
    "Publish a box here, in the sensor's pixels, to start following what is inside it.",
    reliable=True,
)
TARGET_ID = TopicSpec(
    "~/target_id",
    "std_msgs/msg/String",
    1,
    "Publish the `id` of a detection here to start following that object.",
    reliable=True,
)
DETECTIONS_IN = TopicSpec(
    "detections",
    _BOXES,
    50,
    "The boxes that a detection node publishes for the same camera.",
)

ROIS = TopicSpec(
    "~/rois",
    "tier4_perception_msgs/msg/DetectedObjectsWithFeature",
    10,
    "The boxes as regions of interest (ROIs) for Autoware's camera-lidar fusion. A message is "
    "published even when there are none.",
)
ROIS_INFO = TopicSpec(
    "~/camera_info",
    CAMERA_INFO,
    5,
    "The calibration that matches the ROIs, in a form that Autoware's fusion accepts. While "
    "`rectify` is true, it describes a camera without distortion.",
)
TIMINGS = (
    _timing("processing_time", "The time from the arrival of a packet of events to its result."),
    _timing("cyclic_time", "The time between the previous result and this one."),
    _timing("pipeline_latency", "The time from a result's stamp to its publication."),
)

DEPTH_IN = TopicSpec(
    "depth/image",
    IMAGE,
    5,
    "A `32FC1` depth image in metres. It must come from the same camera as the detections.",
)
DEPTH_INFO_IN = TopicSpec(
    "depth/camera_info",
    CAMERA_INFO,
    5,
    "The calibration of the depth image, published with the same stamps as that image.",
)
DETECTIONS_3D = TopicSpec(
    "~/detections",
    "vision_msgs/msg/Detection3DArray",
    20,
    "A 3D box for each detection that has a valid depth, in the camera's optical frame.",
)
MARKERS = TopicSpec(
    "~/markers",
    "visualization_msgs/msg/MarkerArray",
    1,
    "The same 3D boxes as cubes with captions, for RViz.",
)


class Interface(NamedTuple):
    inputs: tuple[TopicSpec, ...]
    outputs: tuple[TopicSpec, ...]


WITH_A_MODEL = Interface((EVENTS, FRAMES, CALIBRATION), (DEBUG_IMAGE, STATS, DIAGNOSTICS))
"""The topics that every node but ``boxes3d`` has, in addition to its own."""
INTERFACES = {
    "detection": Interface((), (DETECTIONS, OUTLINES, CLASSES)),
    "segmentation": Interface((), (*LABELS, LABEL_CLASSES)),
    "depth": Interface((), (*DEPTH, POINTS)),
    "tracking": Interface((TARGET, TARGET_ID, DETECTIONS_IN), (TRACK, DETECTIONS, OUTLINES)),
    "autoware": Interface((), (ROIS, ROIS_INFO, *TIMINGS, DETECTIONS, OUTLINES, CLASSES)),
    "boxes3d": Interface(
        (DETECTIONS_IN, DEPTH_IN, DEPTH_INFO_IN), (DETECTIONS_3D, MARKERS, DIAGNOSTICS)
    ),
}
