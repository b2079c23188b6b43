"""The settings for a separate frame camera, which nodes and commands share."""

from __future__ import annotations

from dataclasses import dataclass

from hmnet_ros.common.settings import Settings, setting


@dataclass(frozen=True)
class RegistrationOptions(Settings):
    frame_rotation: str = setting(
        "",
        "How a separate frame camera is turned against the event camera. Its frames are then "
        "aligned with the events, which needs both cameras' calibrations. Give roll,pitch,yaw in "
        "degrees (0,0,5 is turned 5 degrees to the left), or the nine numbers of the matrix from "
        "the event camera's optical frame to its own, or stereo if both were calibrated as a pair.",
    )
    frame_calibration: str = setting(
        "",
        "The calibration of a separate frame camera, as the YAML file that camera_calibration "
        "writes. By default, the camera_info beside its image topic is used.",
    )
    frame_homography: str = setting(
        "",
        "A file with the 3x3 matrix that maps a separate frame camera's pixels to the event "
        "camera's. Its frames are then aligned with the events without any calibration.",
    )
