"""The camera model, which maps pixels to rays and to the rectified image."""

from __future__ import annotations

from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from hmnet_ros.errors import CalibrationError

Floats = NDArray[np.float64]

_FISHEYE = ("equidistant", "fisheye")
_COEFFICIENTS = {
    "plumb_bob": (4, 5, 8, 12, 14),
    "rational_polynomial": (8, 12, 14),
    **dict.fromkeys(_FISHEYE, (4,)),
}
_CRITERIA = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 50, 1e-6)
"""Undistort until it converges. OpenCV's default stops after five rounds, whatever the error."""
_SAME_RAY = np.cos(np.radians(1))
_SIDE_MIDDLES = np.array([(0, 0.5), (0.5, 0), (1, 0.5), (0.5, 1)])
"""Where an object is taken to touch its box. The corners are mostly background."""


def check_calibration(info: Any, sensor: tuple[int, int], source: str = "camera_info") -> None:
    """Raise :class:`CalibrationError` unless a ``CameraInfo`` has intrinsics for this size."""
    if info is None:
        raise CalibrationError(f"no {source} has arrived")
    if not (np.isfinite([*info.k, *info.d, *info.r, *info.p]).all() and info.k[0] > 0 < info.k[4]):
        raise CalibrationError(f"{source} is all zero or not a calibration")
    if (info.width, info.height) != sensor:
        raise CalibrationError(
            f"{source} is for {info.width}x{info.height} pixels, not {sensor[0]}x{sensor[1]}"
        )


class CameraModel:
    """The intrinsics and distortion in a ``sensor_msgs/CameraInfo``, for a sensor of this size.

    Raises:
        CalibrationError: If ``info`` is None, empty, for another size, or of an unknown model.
            The message calls it ``source``.
    """

    def __init__(self, info: Any, sensor: tuple[int, int], source: str = "camera_info") -> None:
        check_calibration(info, sensor, source)
        self._k, self._d = np.reshape(info.k, (3, 3)), np.array(info.d, float)
        self._fisheye = info.distortion_model in _FISHEYE
        if not self._d.any():
            self._d = np.zeros(4)
        elif len(self._d) not in _COEFFICIENTS.get(info.distortion_model, ()):
            raise CalibrationError(
                f"{source} has {len(self._d)} coefficients of {info.distortion_model[:40]!r}, "
                f"which is not a whole model of {', '.join(_COEFFICIENTS)}"
            )
        self.rotation = np.reshape(info.r, (3, 3)) if np.any(info.r) else np.eye(3)
        """From the camera's optical frame to the rectified one, which a stereo pair shares."""
        self._rectification = (
            np.reshape(info.p, (3, 4))[:, :3] if info.p[0] else self._k
        ) @ self.rotation

    def directions(self, pixels: Floats) -> Floats:
        """Each pixel's ray as x, y, 1. To ROS, the middle of the first pixel is at 0."""
        points = pixels.reshape(-1, 1, 2)
        if self._fisheye:
            rays = cv2.fisheye.undistortPoints(points, self._k, self._d)
        else:
            identity = np.eye(3)
            rays = cv2.undistortPointsIter(points, self._k, self._d, identity, identity, _CRITERIA)
        return np.insert(np.asarray(rays, float).reshape(-1, 2), 2, 1, axis=1)

    def project(self, directions: Floats) -> Floats:
        """The inverse of :meth:`directions`. It is NaN for a ray that the lens does not see."""
        project: Any = cv2.fisheye.projectPoints if self._fisheye else cv2.projectPoints
        pixels = project(directions[:, None], np.zeros(3), np.zeros(3), self._k, self._d)[0][:, 0]
        # Far outside the picture, a distortion polynomial folds rays back into it.
        back = self.directions(pixels)
        lengths = np.linalg.norm(back, axis=1) * np.linalg.norm(directions, axis=1)
        seen = (back * directions).sum(1) > _SAME_RAY * lengths
        return np.where(seen[:, None], pixels, np.nan)

    def rays(self, boxes: ArrayLike) -> Floats:
        """The rays through the middles of each box's left, top, right and bottom sides.

        The shape is (boxes, 4, 2), and a ray is x/z and y/z in the optical frame.
        """
        corners = np.reshape(boxes, (-1, 2, 2)).astype(float)
        if not len(corners):
            return np.empty((0, 4, 2))
        points = corners[:, :1] + _SIDE_MIDDLES * (corners[:, 1:] - corners[:, :1])
        return self.directions(points - 0.5)[:, :2].reshape(-1, 4, 2)

    def rectified(self, boxes: ArrayLike) -> Floats:
        """The same boxes in the rectified image. They may reach past it."""
        projected = np.insert(self.rays(boxes), 2, 1, axis=2) @ self._rectification.T
        points = projected[..., :2] / projected[..., 2:] + 0.5
        return np.hstack([points.min(1), points.max(1)])
