"""A video of several tasks' results, side by side."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from hmnet_ros.inference import Result
from hmnet_ros.render.excerpt import Excerpt
from hmnet_ros.render.overlay import Overlay
from hmnet_ros.render.painters import Spec
from hmnet_ros.render.text import RgbImage
from hmnet_ros.render.video import VideoWriter


def write_panels(
    path: Path,
    excerpt: Excerpt,
    results: Mapping[str, Iterable[Result]],
    specs: Mapping[str, Spec],
    slow_motion: float = 1,
) -> None:
    """Each panel shows its task's latest result. A task without any results has no panel."""
    overlay, sensor = Overlay(), (excerpt.recording.width, excerpt.recording.height)
    queues = {task: queue for task in results if (queue := deque(results[task]))}
    latest: dict[str, Result] = {}

    def draw() -> RgbImage:
        return np.hstack([overlay.draw(latest[task], specs[task], sensor) for task in queues])

    with VideoWriter(path, excerpt.origin_ns, slow_motion) as video:
        for now_ns, item in excerpt:
            overlay.observe(item)
            while due := [queue for queue in queues.values() if queue and queue[0].t_ns <= now_ns]:
                t_ns = min(queue[0].t_ns for queue in due)
                for result in [queue.popleft() for queue in due if queue[0].t_ns == t_ns]:
                    latest[result.task] = result
                if len(latest) == len(queues):
                    video.add(t_ns, draw)
