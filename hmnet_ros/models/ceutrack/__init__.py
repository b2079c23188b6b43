"""CEUTrack (Tang et al.): one target, followed through frames and voxels by one transformer."""

from typing import TYPE_CHECKING

from hmnet_ros.common.imports import on_first_use
from hmnet_ros.models.ceutrack.architecture import VARIANTS, TrackerArchitecture, TrackerSpec

if TYPE_CHECKING:
    from hmnet_ros.models.ceutrack.network import CEUTrack
else:
    __getattr__ = on_first_use(__name__, CEUTrack="network")

__all__ = ["VARIANTS", "CEUTrack", "TrackerArchitecture", "TrackerSpec"]
