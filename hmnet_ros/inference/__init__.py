"""Running models on streams."""

from hmnet_ros.inference.detections import Detections
from hmnet_ros.inference.engine import Engine
from hmnet_ros.inference.follower import Follower
from hmnet_ros.inference.maps import Depth, Segmentation
from hmnet_ros.inference.perceiver import Perceiver
from hmnet_ros.inference.tracker import Track, Tracker
from hmnet_ros.models.ceutrack import TrackerSpec
from hmnet_ros.models.hmnet import ModelSpec

Result = Detections | Segmentation | Depth | Track
AnyEngine = Engine[Result, ModelSpec | TrackerSpec]

__all__ = [
    "AnyEngine",
    "Depth",
    "Detections",
    "Engine",
    "Follower",
    "Perceiver",
    "Result",
    "Segmentation",
    "Track",
    "Tracker",
]
