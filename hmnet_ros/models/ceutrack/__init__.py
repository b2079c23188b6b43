"""CEUTrack (Tang et al.): one target, followed through frames and voxels by one transformer."""

from hmnet_ros.models.ceutrack.architecture import VARIANTS, TrackerArchitecture, TrackerSpec
from hmnet_ros.models.ceutrack.network import CEUTrack

__all__ = ["VARIANTS", "CEUTrack", "TrackerArchitecture", "TrackerSpec"]
