"""Aligns the frames of a separate camera with the event camera's pixels."""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from hmnet_ros.errors import CalibrationError, SettingError, reraise
from hmnet_ros.events import Frame
from hmnet_ros.geometry.calibration import Calibration, read_calibration
from hmnet_ros.geometry.camera_model import CameraModel, Floats
from hmnet_ros.geometry.registration_options import RegistrationOptions

Size = tuple[int, int]
Mapping = Callable[[Floats], Floats]
"""From the event camera's pixels to the frame camera's, as rows of x, y. NaN is out of view."""

_STEREO = "stereo"
_REMEDY = "set frame_rotation or frame_homography"
_BODY_TO_OPTICAL = np.array([[0, -1, 0], [0, 0, -1], [1, 0, 0]])
_GRID = 4
"""A mapping is computed at every so many pixels, and interpolated between them."""
_SAME_VIEW = 0.03
"""Fields of view, or shapes, that differ by less than this share count as the same."""
_MIN_COVERAGE = 0.05


class FrameRegistration:
    """Warps frames into the event camera's view, or says why they may not fit it.

    The cameras are taken to be at one point, so a near object is off by its parallax.

    Raises:
        SettingError: If the options are malformed or contradict each other.
        CalibrationError: If a file that they name is unusable.
    """

    def __init__(self, options: RegistrationOptions | None = None) -> None:
        options = options or RegistrationOptions()
        rotation, calibration = options.frame_rotation.strip(), options.frame_calibration
        if options.frame_homography and (rotation or calibration):
            raise SettingError("frame_homography replaces frame_rotation and frame_calibration")
        if calibration and not rotation:
            raise SettingError(
                "frame_calibration needs frame_rotation, which is 0,0,0 for parallel cameras"
            )
        self.enabled = bool(rotation or options.frame_homography)
        self.event_info: Any = None
        """The event camera's ``CameraInfo`` or :class:`Calibration`, once it is known."""
        self.frame_info: Any = None
        """Likewise for the frame camera. ``frame_calibration`` takes precedence."""
        self.problem = ""
        """Why the latest frame did not fit the events' view or was left out, if that was so."""
        self.covered: NDArray[np.bool_] | None = None
        """Which of the sensor's pixels the frames cover, while they are being warped."""
        self._calibration = read_calibration(calibration) if calibration else None
        self._rotation = _rotation(rotation) if rotation not in ("", _STEREO) else None
        self._homography = options.frame_homography and _homography(options.frame_homography)
        self._prepared_for: object = None
        self._warp: _Warp | None = None

    def __call__(self, frame: Frame, sensor: Size) -> Frame | None:
        """The frame for the model. It is None if the frame is to be warped, and cannot be."""
        size = frame.pixels.shape[1], frame.pixels.shape[0]
        infos = (self.event_info, self._calibration or self.frame_info)
        events, frames = (info and Calibration.of(info) for info in infos)
        if self._prepared_for != (sensor, size, events, frames):
            self._prepared_for = sensor, size, events, frames
            self._warp, self.covered, self.problem = None, None, ""
            if not self.enabled:
                self.problem = _difference(events, frames, sensor, size)
            else:
                try:
                    self._warp = _Warp(self._mapping(events, frames, sensor, size), sensor, size)
                    self.covered = self._warp.covered
                except CalibrationError as error:
                    self.problem = f"the frames cannot be aligned with the events: {error}"
        if self._warp:
            return Frame(frame.t_ns, self._warp(frame.pixels))
        return None if self.enabled else frame

    def describe(self) -> str:
        """What was done with the latest frame of a separate camera, as a sentence."""
        if self.problem:
            return f"T{self.problem[1:]}."
        if self.covered is not None:
            share = self.covered.mean()
            return f"The frames are aligned with the events, and cover {share:.0%} of their view."
        return f"The frames are only resized. If their camera has another view, {_REMEDY}."

    def _mapping(
        self, events: Calibration | None, frames: Calibration | None, sensor: Size, size: Size
    ) -> Mapping:
        if self._homography:
            return self._homography
        if events is None:
            raise CalibrationError("the event camera has no camera_info, so set calibration")
        if frames is None:
            raise CalibrationError("their camera has no camera_info, so set frame_calibration")
        source = CameraModel(events, sensor, "the event camera's calibration")
        target = CameraModel(frames, size, "the frame camera's calibration")
        rotation = target.rotation.T @ source.rotation if self._rotation is None else self._rotation
        return lambda pixels: target.project(source.directions(pixels) @ rotation.T)


class _Warp:
    """Resamples frames of one size. What they do not cover gets the mean of what they do."""

    def __init__(self, mapping: Mapping, sensor: Size, size: Size) -> None:
        xs, ys = (np.arange(-1, side // _GRID + 2) * _GRID + (_GRID - 1) / 2 for side in sensor)
        grid = np.stack(np.meshgrid(xs, ys), -1)
        coarse = np.nan_to_num(mapping(grid.reshape(-1, 2)), nan=-1e6).reshape(grid.shape)
        fine = cv2.resize(coarse.clip(-1e6, 1e6).astype(np.float32), None, fx=_GRID, fy=_GRID)
        places = fine[_GRID : _GRID + sensor[1], _GRID : _GRID + sensor[0]] + 0.5
        self.covered = np.asarray(((places >= 0) & (places <= size)).all(-1))
        if self.covered.mean() < _MIN_COVERAGE:
            raise CalibrationError("they would lie outside its view, so check the alignment")
        # A frame with finer pixels is averaged down first, or its texture would alias.
        spacing = np.median(np.linalg.norm(np.gradient(places, axis=1), axis=-1)[self.covered])
        self._shrink = max(1, int(spacing + 0.25))
        self._places = (places / self._shrink - 0.5).astype(np.float32)

    def __call__(self, pixels: NDArray[Any]) -> NDArray[Any]:
        if self._shrink > 1:
            scale = 1 / self._shrink
            pixels = cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        unused: Any = None
        pixels = cv2.remap(
            pixels, self._places, unused, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE
        )
        if not self.covered.all():
            mean = np.array(cv2.mean(pixels, self.covered.view(np.uint8)))
            pixels[~self.covered] = mean[:3] if pixels.ndim == 3 else mean[0]
        return pixels


def _difference(
    events: Calibration | None, frames: Calibration | None, sensor: Size, size: Size
) -> str:
    """What shows that resizing does not align the frames, if anything does."""
    if events and frames:
        ours, theirs = events.field_of_view, frames.field_of_view
        if np.allclose(theirs, ours, _SAME_VIEW):
            return ""
        views = [f"{across:.0f}x{down:.0f} degrees" for across, down in (theirs, ours)]
    elif abs(size[0] * sensor[1] / (size[1] * sensor[0]) - 1) > _SAME_VIEW:
        views = [f"{width}x{height} pixels" for width, height in (size, sensor)]
    else:
        return ""
    return (
        f"the frames have another field of view than the events, {views[0]} against {views[1]}, "
        f"and are only resized: {_REMEDY}"
    )


def _numbers(text: str) -> Floats:
    return np.array(re.findall(r"[^\s,;\[\]()]+", text), float)


def _rotation(text: str) -> Floats:
    """The matrix that turns directions in the event camera's optical frame into the other's."""
    malformed = (
        "frame_rotation must be roll,pitch,yaw in degrees, the nine numbers of a rotation matrix, "
        f"or {_STEREO}, not {text!r}"
    )
    with reraise(SettingError, malformed, ValueError, cause=False):
        numbers = _numbers(text)
        if len(numbers) == 3:  # about the fixed axes forward, left and up, as in a URDF
            roll, pitch, yaw = (cv2.Rodrigues(v)[0] for v in np.diag(np.radians(numbers)))
            numbers = _BODY_TO_OPTICAL @ (yaw @ pitch @ roll).T @ _BODY_TO_OPTICAL.T
        matrix = numbers.reshape(3, 3)
    if not (np.allclose(matrix @ matrix.T, np.eye(3), atol=0.01) and np.linalg.det(matrix) > 0):
        raise SettingError(malformed)
    return matrix


def _homography(path: str) -> Mapping:
    """Read nine numbers: alone as text or JSON, in OpenCV's YAML or XML, or saved by NumPy."""
    file = Path(path).expanduser()
    failure = f"cannot read the homography {file}, which must hold a 3x3 matrix"
    with reraise(CalibrationError, failure, OSError, ValueError, EOFError):
        if file.suffix == ".npy":
            numbers = np.load(file).astype(float)
        else:
            text = re.sub("#.*", "", file.read_text("utf-8-sig"))
            data = re.findall(r"\bdata(?:\"?:\s*\[|>)([^\]<]*)", text)
            numbers = _numbers(" ".join(data) or text)
        inverse = np.linalg.inv(np.asarray_chkfinite(numbers).reshape(3, 3))

    def mapping(pixels: Floats) -> Floats:
        points = np.insert(pixels, 2, 1, axis=1) @ inverse.T
        in_front = points[:, 2:] * np.median(points[:, 2]) > 0  # a homography may have either sign
        return points[:, :2] / np.where(in_front, points[:, 2:], np.nan)

    return mapping
