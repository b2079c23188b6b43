"""Results as serialised ROS messages, made without ROS.

The nodes publish these bytes and ``hmnet run`` stores them in a bag, so the two cannot differ.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray
from rosbags.typesys import get_types_from_msg

from hmnet_ros.events import SECOND
from hmnet_ros.events.messages import IMAGE, Header, Message, camera_info_message, typestore
from hmnet_ros.inference import Depth, Detections, Result, Segmentation, Track
from hmnet_ros.inference.tracker import TrackState
from hmnet_ros.render.painters import Spec, box_colour

Named = list[tuple[str, Message]]
"""Messages, each with the name of its topic within its node."""

_IMAGE_MARKER = "visualization_msgs/msg/ImageMarker"
_SIDES = [0, 1, 2, 1, 2, 1, 2, 3, 2, 3, 0, 3, 0, 3, 0, 1]
"""Picks x and y of both ends of a box's four sides from its x1, y1, x2, y2."""

DEFINITIONS = {
    "vision_msgs/msg/Point2D": "float64 x\nfloat64 y",
    "vision_msgs/msg/Pose2D": "Point2D position\nfloat64 theta",
    "vision_msgs/msg/BoundingBox2D": "Pose2D center\nfloat64 size_x\nfloat64 size_y",
    "vision_msgs/msg/ObjectHypothesis": "string class_id\nfloat64 score",
    "vision_msgs/msg/ObjectHypothesisWithPose": (
        "ObjectHypothesis hypothesis\ngeometry_msgs/PoseWithCovariance pose"
    ),
    "vision_msgs/msg/Detection2D": (
        "std_msgs/Header header\nObjectHypothesisWithPose[] results\nBoundingBox2D bbox\nstring id"
    ),
    "vision_msgs/msg/Detection2DArray": "std_msgs/Header header\nDetection2D[] detections",
    "vision_msgs/msg/VisionClass": "uint16 class_id\nstring class_name",
    "vision_msgs/msg/LabelInfo": (
        "std_msgs/Header header\nVisionClass[] class_map\nfloat32 threshold"
    ),
    "hmnet_ros/msg/Track": (
        "uint8 WAITING=0\nuint8 TRACKING=1\nuint8 LOST=2\n"
        "std_msgs/Header header\nuint8 state\nuint32 target\nfloat64 score\nfloat64[4] box"
    ),
}
"""The types that rosbags does not know. A test compares them with the files in ``msg/``."""


@cache
def _types() -> Any:
    for name, definition in DEFINITIONS.items():
        typestore().register(get_types_from_msg(definition, name))
    return typestore().types


def _vision(name: str, *fields: object) -> Any:
    return _types()[f"vision_msgs/msg/{name}"](*fields)


def _header(header: Header) -> Any:
    stamp = _types()["builtin_interfaces/msg/Time"](*divmod(header.stamp_ns, SECOND))
    return _types()["std_msgs/msg/Header"](stamp, header.frame_id)


def _message(type_name: str, *fields: object) -> Message:
    value = _types()[type_name](*fields)
    return Message(type_name, bytes(typestore().serialize_cdr(value, type_name)))


@cache
def _no_pose() -> Any:
    point, rotation, pose, uncertain = (
        _types()[f"geometry_msgs/msg/{name}"]
        for name in ("Point", "Quaternion", "Pose", "PoseWithCovariance")
    )
    return uncertain(pose(point(0, 0, 0), rotation(0, 0, 0, 1)), np.zeros(36))


def _box_array(rows: Sequence[tuple[Sequence[float], float, str, object]], header: Header) -> Named:
    """Each row is a box as x1, y1, x2, y2, its score, its class name and its id."""
    stamped, detections = _header(header), []
    for (x1, y1, x2, y2), score, name, object_id in rows:
        centre = _vision("Pose2D", _vision("Point2D", (x1 + x2) / 2, (y1 + y2) / 2), 0)
        box = _vision("BoundingBox2D", centre, x2 - x1, y2 - y1)
        hypothesis = _vision("ObjectHypothesis", name, score)
        results = [_vision("ObjectHypothesisWithPose", hypothesis, _no_pose())]
        detections.append(_vision("Detection2D", stamped, results, box, str(object_id)))
    return [("detections", _message("vision_msgs/msg/Detection2DArray", stamped, detections))]


def _map(name: str, pixels: NDArray[Any], encoding: str, header: Header, info: Any) -> Named:
    height, width = pixels.shape
    model = info.distortion_model if info else ""  # in ROS, zeros mean uncalibrated
    matrices = (info.d, info.k, info.r, info.p) if info else map(np.zeros, (0, 9, 9, 12))
    data = pixels.ravel().view(np.uint8)
    image = _message(IMAGE, _header(header), height, width, encoding, 0, len(data) // height, data)
    return [
        (f"{name}/camera_info", camera_info_message(header, width, height, model, matrices)),
        (f"{name}/image", image),
    ]


def _boxes(result: Detections, spec: Spec, header: Header, _info: Any) -> Named:
    names = [spec.classes[class_id] for class_id in result.class_ids.tolist()]
    columns = result.boxes.tolist(), result.scores.tolist(), names, result.track_ids.tolist()
    return _box_array(list(zip(*columns, strict=True)), header)


def _labels(result: Segmentation, _spec: Spec, header: Header, info: Any) -> Named:
    return _map("labels", result.labels, "mono8", header, info)


def _depth(result: Depth, _spec: Spec, header: Header, info: Any) -> Named:
    return [] if result.depth_m is None else _map("depth", result.depth_m, "32FC1", header, info)


def _track(result: Track, _spec: Spec, header: Header, _info: Any) -> Named:
    state, box = get_args(TrackState).index(result.state), result.box.astype(float)
    track = _message(
        "hmnet_ros/msg/Track", _header(header), state, result.target, result.score, box
    )
    name, object_id = result.class_name or "target", result.detection_id or result.target
    found = [(box.tolist(), result.score, name, object_id)] if result.state == "tracking" else []
    return [("track", track), *_box_array(found, header)]


_CONVERSIONS: dict[str, Callable[[Any, Spec, Header, Any], Named]] = {
    "detection": _boxes,
    "segmentation": _labels,
    "depth": _depth,
    "tracking": _track,
}
LABEL_INFO_TOPICS = {"detection": "label_info", "segmentation": "labels/label_info"}
"""The topic, within its node, on which a task names its classes."""


def result_messages(result: Result, spec: Spec, header: Header, info: Any = None) -> Named:
    """The messages of one result. There are none for depth that is not in metres.

    ``info`` is the event camera's ``CameraInfo`` or :class:`Calibration`, if it has a valid one.
    """
    return _CONVERSIONS[spec.task](result, spec, header, info)


def warm_up_messages() -> None:
    """Build the serialisers, for which the first live result would wait 25 ms."""
    header = Header(0, "")
    _box_array([((0, 0, 1, 1), 1, "", 0)], header)
    _map("", np.zeros((1, 1), np.uint8), "mono8", header, None)


def label_info(spec: Spec, threshold: float, header: Header) -> Message:
    names = [_vision("VisionClass", index, name) for index, name in enumerate(spec.classes)]
    return _message("vision_msgs/msg/LabelInfo", _header(header), names, threshold)


def box_outlines(result: Detections | Track, header: Header) -> Message:
    """An ``ImageMarker`` with the sides of the boxes, each in the colour of its class."""
    types = _types()
    marker, point = types[_IMAGE_MARKER], types["geometry_msgs/msg/Point"]
    rgba = types["std_msgs/msg/ColorRGBA"]
    boxes: NDArray[Any]
    if isinstance(result, Track):
        boxes, class_ids = result.box[None][: result.state == "tracking"], [0]
    else:
        boxes, class_ids = result.boxes, result.class_ids.tolist()
    points = [point(x, y, 0) for x, y in boxes[:, _SIDES].reshape(-1, 2).tolist()]
    colours = [rgba(*(c / 255 for c in box_colour(i)), 1) for i in class_ids[: len(boxes)]]
    value = marker(
        header=_header(header),
        ns="boxes",
        id=0,
        type=marker.LINE_LIST,
        action=marker.ADD,
        position=point(0, 0, 0),
        scale=1.5,
        outline_color=rgba(1, 1, 1, 1),
        filled=0,
        fill_color=rgba(0, 0, 0, 0),
        lifetime=types["builtin_interfaces/msg/Duration"](0, 0),
        points=points,
        outline_colors=[colour for colour in colours for _ in range(4)],
    )
    return Message(_IMAGE_MARKER, bytes(typestore().serialize_cdr(value, _IMAGE_MARKER)))
