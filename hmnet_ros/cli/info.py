"""``hmnet info``: describes a recording."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from hmnet_ros.cli import arguments as shared
from hmnet_ros.events import SECOND, Frame

if TYPE_CHECKING:
    from hmnet_ros.events.windows import Window


@dataclass
class _Extent:
    """The time that a recording's events cover, without strays and the time that jumps skip."""

    first_ns: int | None = None
    last_ns: int = 0
    duration_ns: int = 0
    _jumped: bool = True

    def add(self, windows: Iterable[Window]) -> None:
        for window in windows:
            self._jumped |= window.after_jump
            if len(window.events):
                first_ns, last_ns = window.events.t_ns[[0, -1]].tolist()
                self.first_ns = first_ns if self.first_ns is None else self.first_ns
                self.duration_ns += last_ns - (first_ns if self._jumped else self.last_ns)
                self.last_ns, self._jumped = last_ns, False


def add_arguments(parser: ArgumentParser) -> None:
    shared.add_recording(parser)


def run(arguments: Namespace) -> None:
    from hmnet_ros.events.windows import Windower

    recording = shared.read_recording(arguments, announce=False)
    events = brighter = frames = 0
    windows, extent = Windower(), _Extent()
    frame_shape = ""
    for item in recording:
        if isinstance(item, Frame):
            frames += 1
            height, width = item.pixels.shape[:2]
            frame_shape = f"{width}x{height} {'grey' if item.pixels.ndim == 2 else 'RGB'}"
        else:
            events, brighter = events + len(item), brighter + int(item.p.sum())
            windows.push(item)
            extent.add(iter(windows.pop, None))
    extent.add(windows.flush())

    seconds = extent.duration_ns / SECOND
    per_second = 1 / seconds if seconds > 0 else 0
    faults = shared.total_faults(recording.counters, windows.counters)
    rows = [
        ("format", recording.format),
        ("sensor", f"{recording.width}x{recording.height}"),
        ("encoding", recording.encoding),
        ("duration", f"{seconds:.3f} s, from {extent.first_ns or 0} to {extent.last_ns} ns"),
        (
            "events",
            f"{events}, {events * per_second / 1e6:.3f} million/s, "
            f"{brighter / max(events, 1):.0%} ON",
        ),
        ("frames", f"{frames}, {frame_shape}, {frames * per_second:.1f} Hz" if frames else "none"),
        *(
            ("topic", f"{t.name} ({t.type}, {'reliable' if t.reliable else 'best effort'})")
            for t in recording.topics
        ),
        ("lens", f"{lens.focal_px:.1f} px" if (lens := recording.calibration()) else "unknown"),
        ("input", recording.describe_input()),
        *(("fault", f"{count} {name}") for name, count in faults.items()),
    ]
    for name, value in rows:
        print(f"{name:10} {value}")
