"""Reads the YAML files that ROS's ``camera_calibration`` writes."""

from __future__ import annotations

import math
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from hmnet_ros.errors import CalibrationError
from hmnet_ros.geometry.camera_model import CameraModel


@dataclass(frozen=True)
class Calibration:
    """The fields of a ``sensor_msgs/CameraInfo``, so that it can be used in place of one."""

    width: int
    height: int
    distortion_model: str
    d: tuple[float, ...]
    k: tuple[float, ...]
    """The camera matrix, row by row. ``k[0]`` is the focal length in pixels."""
    r: tuple[float, ...]
    p: tuple[float, ...]

    @staticmethod
    def of(info: Any) -> Calibration | None:
        """The fields of a ``CameraInfo``, or None if it is that of an uncalibrated camera."""
        d, k, r, p = (tuple(map(float, matrix)) for matrix in (info.d, info.k, info.r, info.p))
        if not (all(map(math.isfinite, d + k + r + p)) and k[0] > 0 < k[4]):
            return None
        return Calibration(int(info.width), int(info.height), info.distortion_model, d, k, r, p)

    @property
    def focal_px(self) -> float:
        return self.k[0]

    @property
    def field_of_view(self) -> tuple[float, float]:
        """Across and down, in degrees, without regard to distortion."""
        across, down = self.width / self.k[0], self.height / self.k[4]
        return math.degrees(2 * math.atan(across / 2)), math.degrees(2 * math.atan(down / 2))


def pinhole(width: int, height: int, focal_px: float) -> Calibration:
    """A camera without distortion, whose axis passes through the middle of the sensor."""
    k = focal_px, 0, (width - 1) / 2, 0, focal_px, (height - 1) / 2, 0, 0, 1
    r, p = (1, 0, 0, 0, 1, 0, 0, 0, 1), (*k[:3], 0, *k[3:6], 0, *k[6:], 0)
    return Calibration(width, height, "plumb_bob", (0,) * 5, k, r, p)


def read_calibration(
    path: str | os.PathLike[str], sensor: tuple[int, int] | None = None
) -> Calibration:
    """Read a file, by its path or by a ``file://`` URL as camera drivers accept it.

    Raises:
        CalibrationError: If it is unreadable, is no whole calibration, or is for another width
            and height than ``sensor``.
    """
    file = Path(os.fspath(path).removeprefix("file://")).expanduser()
    try:
        calibration = _parse(yaml.safe_load(file.read_bytes()))
    except OSError as error:
        raise CalibrationError(f"cannot read the calibration {file}: {error.strerror}") from error
    except (yaml.YAMLError, AttributeError, KeyError, TypeError, ValueError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).split("\n")[0]
        raise CalibrationError(
            f"{file} is not a calibration ({cause}): give the YAML that camera_calibration writes"
        ) from error
    CameraModel(calibration, sensor or (calibration.width, calibration.height), str(file))
    return calibration


def _parse(fields: Any) -> Calibration:
    if not isinstance(fields, dict):
        raise TypeError("it has no named fields")
    k = _matrix(fields, "camera_matrix", 9)
    unrectified = {
        "rectification_matrix": {"data": (1, 0, 0, 0, 1, 0, 0, 0, 1)},
        "projection_matrix": {"data": (*k[:3], 0, *k[3:6], 0, *k[6:], 0)},
    }
    return Calibration(
        width=int(fields["image_width"]),
        height=int(fields["image_height"]),
        distortion_model=str(fields.get("distortion_model", "plumb_bob")),  # as ROS reads it
        d=_matrix(fields, "distortion_coefficients"),
        k=k,
        r=_matrix(unrectified | fields, "rectification_matrix", 9),
        p=_matrix(unrectified | fields, "projection_matrix", 12),
    )


def _matrix(fields: dict[str, Any], name: str, count: int | None = None) -> tuple[float, ...]:
    values = tuple(map(float, fields[name]["data"]))
    if count not in (None, len(values)):
        raise ValueError(f"{name} has {len(values)} numbers, not {count}")
    return values
