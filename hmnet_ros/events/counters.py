"""Counts what a stream has processed, and everything that went wrong in it."""

from __future__ import annotations

from dataclasses import asdict, dataclass

_NOT_FAULTS = (
    "messages",
    "events",
    "frames",
    "frames_used",
    "steps",
    "empty_windows",
    "outputs",
    "filtered_events",
)


@dataclass
class Counters:
    """Totals since the start. ``msg/Stats.msg`` has the same fields, and explains them."""

    messages: int = 0
    events: int = 0
    frames: int = 0
    frames_used: int = 0
    steps: int = 0
    empty_windows: int = 0
    outputs: int = 0
    filtered_events: int = 0
    resets: int = 0
    bad_messages: int = 0
    lost_packets: int = 0
    lost_frames: int = 0
    delayed_packets: int = 0
    clock_jumps: int = 0
    repeated_packets: int = 0
    outside_events: int = 0
    stray_events: int = 0
    late_events: int = 0
    late_frames: int = 0
    unclocked_frames: int = 0
    skipped_outputs: int = 0
    widened_windows: int = 0
    dropped_events: int = 0
    dropped_messages: int = 0
    withheld_outputs: int = 0
    non_finite_outputs: int = 0

    def faults(self) -> dict[str, int]:
        """The counters of faults that are above zero. A clean stream has none."""
        return {name: n for name, n in asdict(self).items() if n and name not in _NOT_FAULTS}
