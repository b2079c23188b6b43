"""``hmnet info``"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from hmnet_ros.cli import arguments as shared
from hmnet_ros.events import SECOND, Frame


def add_arguments(parser: ArgumentParser) -> None:
    shared.add_recording(parser)


def run(arguments: Namespace) -> None:
    recording = shared.read_recording(arguments)
    events = brighter = frames = first_ns = last_ns = 0
    frame_shape = ""
    for item in recording:
        if isinstance(item, Frame):
            frames += 1
            height, width = item.pixels.shape[:2]
            frame_shape = f"{width}x{height} {'grey' if item.pixels.ndim == 2 else 'RGB'}"
        else:
            first_ns, last_ns = first_ns if events else int(item.t_ns[0]), int(item.t_ns[-1])
            events, brighter = events + len(item), brighter + int(item.p.sum())

    seconds = (last_ns - first_ns) / SECOND
    per_second = 1 / seconds if seconds > 0 else 0
    rows = [
        ("format", recording.format),
        ("sensor", f"{recording.width}x{recording.height}"),
        ("encoding", recording.encoding),
        ("duration", f"{seconds:.3f} s, from {first_ns} to {last_ns} ns"),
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
        *(
            ("fault", f"{count} {name.replace('_', ' ')}")
            for name, count in recording.counters.faults().items()
        ),
    ]
    for name, value in rows:
        print(f"{name:10} {value}")
