"""Conversions between ROS messages and arrays: 2D boxes, point clouds and 3D boxes."""

from __future__ import annotations

import array
import math
from typing import Any

import numpy as np
from builtin_interfaces.msg import Duration, Time
from geometry_msgs.msg import Point, Pose, Quaternion, Vector3
from numpy.typing import NDArray
from sensor_msgs.msg import CameraInfo, Image, PointCloud2, PointField
from std_msgs.msg import ColorRGBA, Header
from vision_msgs.msg import (
    BoundingBox2D,
    Detection2D,
    Detection2DArray,
    Detection3D,
    Detection3DArray,
)
from visualization_msgs.msg import Marker, MarkerArray

from hmnet_ros.errors import MessageError
from hmnet_ros.events import SECOND, messages
from hmnet_ros.geometry.boxes3d import backproject
from hmnet_ros.geometry.camera_model import CameraModel

_XYZ = [
    PointField(name=name, offset=4 * index, datatype=PointField.FLOAT32, count=1)
    for index, name in enumerate("xyz")
]
_MARKER_LIFETIME = Duration(nanosec=500_000_000)
_CUBE_COLOR = ColorRGBA(r=0.2, g=0.8, b=0.4, a=0.5)
_TEXT_COLOR = ColorRGBA(r=1.0, g=1.0, b=1.0, a=1.0)
_TEXT_HEIGHT_M = 0.5


def corners(box: BoundingBox2D) -> list[float]:
    """The box as x1, y1, x2, y2."""
    x, y, dx, dy = box.center.position.x, box.center.position.y, box.size_x / 2, box.size_y / 2
    return [x - dx, y - dy, x + dx, y + dy]


def class_name(detection: Detection2D) -> str:
    """The class of a 2D or 3D detection, or an empty string if it has no hypothesis."""
    return detection.results[0].hypothesis.class_id if detection.results else ""


def ros_header(header: messages.Header) -> Header:
    sec, nanosec = divmod(header.stamp_ns, SECOND)
    return Header(stamp=Time(sec=sec, nanosec=nanosec), frame_id=header.frame_id)


def point_cloud(points_m: NDArray[np.float32], header: messages.Header) -> PointCloud2:
    """An organised cloud, from points of shape (height, width, 3)."""
    height, width, _ = points_m.shape
    return PointCloud2(
        header=ros_header(header),
        height=height,
        width=width,
        fields=_XYZ,
        point_step=12,
        row_step=12 * width,
        data=array.array("B", points_m.tobytes()),  # rclpy would check each byte of any other type
    )


def detections_3d(detections: Detection2DArray, depth: Image, info: CameraInfo) -> Detection3DArray:
    """A 3D box for each detection that has a valid depth, with the same id and hypotheses.

    Raises:
        CalibrationError: If ``info`` is not a usable calibration for the depth image.
        MessageError: If ``depth`` is not a 32FC1 image.
    """
    depth_m, header = _depth_array(depth), detections.header
    camera = CameraModel(info, (depth.width, depth.height))
    boxes_2d = [corners(each.bbox) for each in detections.detections]
    boxes_3d = backproject(boxes_2d, list(map(class_name, detections.detections)), depth_m, camera)
    message = Detection3DArray(header=header)
    for source, box in zip(detections.detections, boxes_3d, strict=True):
        if box is not None:
            (x, y, z), (width, height, thickness), bearing = box
            rotation = Quaternion(y=math.sin(bearing / 2), w=math.cos(bearing / 2))
            detection = Detection3D(header=header, results=source.results, id=source.id)
            detection.bbox.center = Pose(position=Point(x=x, y=y, z=z), orientation=rotation)
            detection.bbox.size = Vector3(x=width, y=height, z=thickness)
            for hypothesis in detection.results:
                hypothesis.pose.pose = detection.bbox.center
            message.detections.append(detection)
    return message


def markers(boxes: Detection3DArray) -> MarkerArray:
    """RViz markers that replace all earlier ones: a cube and a caption for each box."""
    drawn = [Marker(header=boxes.header, action=Marker.DELETEALL)]
    for index, detection in enumerate(boxes.detections):
        pose, size = detection.bbox.center, detection.bbox.size
        common = {"header": boxes.header, "id": index, "lifetime": _MARKER_LIFETIME}
        cube = Marker(ns="boxes", type=Marker.CUBE, color=_CUBE_COLOR, **common)
        cube.pose, cube.scale = pose, size
        caption = Marker(ns="captions", type=Marker.TEXT_VIEW_FACING, color=_TEXT_COLOR, **common)
        x, y, z = pose.position.x, pose.position.y, pose.position.z
        caption.pose.position = Point(x=x, y=y - size.y / 2 - _TEXT_HEIGHT_M, z=z)
        caption.text = f"{class_name(detection)} {detection.id}\n{math.hypot(x, y, z):.1f} m"
        caption.scale.z = _TEXT_HEIGHT_M
        drawn += [cube, caption]
    return MarkerArray(markers=drawn)


def _depth_array(depth: Image) -> NDArray[Any]:
    """A view of the image's data, in metres, of shape (height, width)."""
    complete = depth.step >= 4 * depth.width and len(depth.data) == depth.height * depth.step
    if depth.encoding != "32FC1" or not complete:
        raise MessageError(
            f"depth must be a complete 32FC1 image, but one of {depth.encoding[:40]!r} "
            f"with {len(depth.data)} bytes arrived"
        )
    dtype = ">f4" if depth.is_bigendian else "<f4"
    return np.ndarray((depth.height, depth.width), dtype, depth.data, strides=(depth.step, 4))
