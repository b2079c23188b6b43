"""Events and frames, their wire formats and clocks, and how they are cut into windows."""

from hmnet_ros.events.data import MS, SECOND, STEP_NS, Events, Frame

__all__ = ["MS", "SECOND", "STEP_NS", "Events", "Frame"]
