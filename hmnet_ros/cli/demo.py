"""``hmnet demo``"""

from __future__ import annotations

import tempfile
from argparse import ArgumentParser, Namespace
from collections import deque
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hmnet_ros.cli import arguments as shared
from hmnet_ros.cli.play import Pace
from hmnet_ros.cli.simulate import DriveOptions
from hmnet_ros.cli.through_ros import through_ros
from hmnet_ros.common.options import ModelOptions
from hmnet_ros.common.settings import setting
from hmnet_ros.common.tasks import HMNET_TASKS, TASKS, parse_tasks
from hmnet_ros.errors import SettingError
from hmnet_ros.events import Events
from hmnet_ros.inference import Result
from hmnet_ros.models.hmnet import ModelSpec
from hmnet_ros.models.zoo import load_hmnet
from hmnet_ros.recordings import Recording
from hmnet_ros.recordings.timing import with_stream_time
from hmnet_ros.render.overlay import Overlay
from hmnet_ros.render.video import Video
from hmnet_ros.simulation.export import export_drive

_DRIVE = DriveOptions(seed=0)


@dataclass(frozen=True)
class Demo(Pace):
    tasks: str = setting(",".join(HMNET_TASKS), "Which bundled models to show, side by side.")


def add_arguments(parser: ArgumentParser) -> None:
    shared.add_recording(parser, optional="By default, a generated drive.")
    shared.add_output(parser, "demo")
    shared.add_settings(parser, Demo)


def run(arguments: Namespace) -> None:
    demo = shared.read_settings(arguments, Demo)
    models = {task: TASKS[task].bundled_model for task in parse_tasks(demo.tasks)}
    if "tracking" in models:
        raise SettingError("tracking needs a target: use `hmnet run --box`")
    output = shared.output_folder(arguments, "demo", ("demo.mp4", "latency.txt"))
    with tempfile.TemporaryDirectory() as scratch, output.writing():
        if arguments.recording is None:
            print("Generating a drive...", flush=True)
            arguments.recording = Path(scratch, "drive")
            export_drive(next(_DRIVE.drives()), arguments.recording)
        recording = shared.read_recording(arguments)
        # One node after another, so that each one's latency is its own.
        options = {task: ModelOptions(model) for task, model in models.items()}
        trials = through_ros(arguments, recording, options, demo.rate)
        specs = [load_hmnet(model).spec for model in models.values()]
        _film(
            output.new_file("demo.mp4"),
            recording,
            specs,
            [deque(t.results(s.classes)) for t, s in zip(trials, specs, strict=True)],
        )
        summary = "\n\n".join(trial.summary() for trial in trials)
        output.new_file("latency.txt").write_text(summary + "\n")
    print(f"\n{summary}\n\nWrote {' and '.join(map(str, output.written()))}")


def _film(
    path: Path, recording: Recording, specs: list[ModelSpec], queues: list[deque[Result]]
) -> None:
    """Show each task's latest result, side by side."""
    overlay, sensor = Overlay(), (recording.width, recording.height)
    latest: dict[int, Result] = {}

    def draw() -> np.typing.NDArray[np.uint8]:
        return np.hstack([overlay.draw(latest[i], specs[i], sensor) for i in sorted(latest)])

    panels = sum(map(bool, queues))
    with Video(path) as video:
        for now_ns, item in with_stream_time(recording):
            overlay.observe(item)
            if isinstance(item, Events):
                for panel, queue in enumerate(queues):
                    while queue and queue[0].t_ns <= now_ns:
                        latest[panel] = queue.popleft()
                if latest and len(latest) == panels:
                    video.add(now_ns, draw)
