"""Recordings of event cameras, read lazily and without ROS."""

from hmnet_ros.recordings.formats import open_recording
from hmnet_ros.recordings.recording import Recording

__all__ = ["Recording", "open_recording"]
