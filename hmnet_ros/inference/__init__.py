"""Running models on streams."""

from hmnet_ros.inference.detections import Detections
from hmnet_ros.inference.perceiver import Perceiver

__all__ = ["Detections", "Perceiver"]
