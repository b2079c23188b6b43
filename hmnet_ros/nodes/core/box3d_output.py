"""Boxes in space, as detections and as RViz markers."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from builtin_interfaces.msg import Duration
from geometry_msgs.msg import Point, Pose, Quaternion, Vector3
from std_msgs.msg import ColorRGBA
from vision_msgs.msg import Detection3D, Detection3DArray
from visualization_msgs.msg import Marker, MarkerArray

from hmnet_ros.errors import MessageError
from hmnet_ros.geometry.boxes3d import place
from hmnet_ros.geometry.camera_model import CameraModel
from hmnet_ros.nodes.core.box_output import class_name, corners

_LIFETIME = Duration(nanosec=500_000_000)
_FILL = ColorRGBA(r=0.2, g=0.8, b=0.4, a=0.5)
_INK = ColorRGBA(r=1.0, g=1.0, b=1.0, a=1.0)
_TEXT_M = 0.5


def backproject(detections: Any, depth: Any, info: Any) -> Detection3DArray:
    """The detections that have a depth, under their own header. Their hypotheses are reused.

    Raises:
        CalibrationError: If ``info`` cannot serve.
        MessageError: If ``depth`` is not a map of metres.
    """
    depth_m, flat = _metres(depth), detections.detections
    lens = CameraModel(info, (depth.width, depth.height))
    solids = place(
        [corners(each.bbox) for each in flat], list(map(class_name, flat)), depth_m, lens
    )
    lifted = Detection3DArray(header=detections.header)
    for each, solid in zip(flat, solids, strict=True):
        if solid is not None:
            (x, y, z), (width, height, thickness), bearing = solid
            turn = Quaternion(y=math.sin(bearing / 2), w=math.cos(bearing / 2))
            found = Detection3D(header=detections.header, results=each.results, id=each.id)
            found.bbox.center = Pose(position=Point(x=x, y=y, z=z), orientation=turn)
            found.bbox.size = Vector3(x=width, y=height, z=thickness)
            for guess in found.results:
                guess.pose.pose = found.bbox.center
            lifted.detections.append(found)
    return lifted


def markers(lifted: Any) -> MarkerArray:
    """A cube and a caption for each, in place of all earlier ones."""
    drawn = [Marker(header=lifted.header, action=Marker.DELETEALL)]
    for number, found in enumerate(lifted.detections):
        pose, size = found.bbox.center, found.bbox.size
        common = {"header": lifted.header, "id": number, "lifetime": _LIFETIME}
        drawn.append(
            Marker(ns="boxes", type=Marker.CUBE, pose=pose, scale=size, color=_FILL, **common)
        )
        caption = Marker(ns="captions", type=Marker.TEXT_VIEW_FACING, color=_INK, **common)
        x, y, z = pose.position.x, pose.position.y, pose.position.z
        caption.pose.position = Point(x=x, y=y - size.y / 2 - _TEXT_M, z=z)
        caption.text, caption.scale.z = (
            f"{class_name(found)} {found.id}\n{math.hypot(x, y, z):.1f} m",
            _TEXT_M,
        )
        drawn.append(caption)
    return MarkerArray(markers=drawn)


def _metres(depth: Any) -> np.typing.NDArray[Any]:
    whole = depth.step >= 4 * depth.width and len(depth.data) == depth.height * depth.step
    if depth.encoding != "32FC1" or not whole:
        raise MessageError(
            f"depth must be a whole 32FC1 image, unlike one of {depth.encoding[:40]!r}"
        )
    number = ">f4" if depth.is_bigendian else "<f4"
    return np.ndarray((depth.height, depth.width), number, depth.data, strides=(depth.step, 4))
