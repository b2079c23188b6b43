"""Running models on streams."""

from hmnet_ros.inference.detections import Detections
from hmnet_ros.inference.maps import Depth, Segmentation
from hmnet_ros.inference.perceiver import Perceiver, Result

__all__ = ["Depth", "Detections", "Perceiver", "Result", "Segmentation"]
