"""``hmnet demo``: plays a recording into the nodes, and makes a video of their results."""

from __future__ import annotations

import tempfile
from argparse import ArgumentParser, Namespace
from collections import deque
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hmnet_ros.cli import arguments as shared
from hmnet_ros.cli.play import PlaybackRate
from hmnet_ros.cli.simulate import SimulationOptions
from hmnet_ros.common.options import ModelOptions
from hmnet_ros.common.settings import setting
from hmnet_ros.common.tasks import HMNET_TASKS, TASKS, parse_tasks
from hmnet_ros.errors import SettingError
from hmnet_ros.events import Events
from hmnet_ros.events.jumps import with_stream_time
from hmnet_ros.inference import Result
from hmnet_ros.models.hmnet import ModelSpec
from hmnet_ros.models.zoo import load_hmnet
from hmnet_ros.recordings import Recording
from hmnet_ros.render.overlay import Overlay
from hmnet_ros.render.video import VideoWriter
from hmnet_ros.simulation.export import export_sequence

_DRIVE = SimulationOptions(seed=0)


@dataclass(frozen=True)
class Demo(PlaybackRate):
    tasks: str = setting(
        ",".join(HMNET_TASKS),
        "Which tasks to show side by side, separated by commas. Each runs its bundled model.",
    )


def add_arguments(parser: ArgumentParser) -> None:
    shared.add_recording(parser, optional="Without a recording, a simulated drive is used.")
    shared.add_output(parser, "demo")
    shared.add_settings(parser, Demo)


def run(arguments: Namespace) -> None:
    demo = shared.read_settings(arguments, Demo)
    models = {task: TASKS[task].bundled_model for task in parse_tasks(demo.tasks)}
    for task in models:
        if TASKS[task].needs_target:
            raise SettingError(f"{task} needs a target: use `hmnet run --box`")
    output = shared.output_folder(arguments, "demo", ("demo.mp4", "latency.txt"))
    with tempfile.TemporaryDirectory() as scratch, output.writing():
        if arguments.recording is None:
            print("Generating a drive...", flush=True)
            arguments.recording = Path(scratch, "drive")
            export_sequence(next(_DRIVE.sequences()), arguments.recording)
        recording = shared.read_recording(arguments)

        from hmnet_ros.nodes.core.replay import play_through_nodes

        # The nodes run one after another, so that they do not add to each other's latency.
        options = {task: ModelOptions(model) for task, model in models.items()}
        play = shared.player_arguments(arguments, recording, demo.rate)
        trials = play_through_nodes(play, (recording.width, recording.height), options)
        specs = [load_hmnet(model).spec for model in models.values()]
        _write_video(
            output.new_file("demo.mp4"),
            recording,
            specs,
            [deque(t.results(s.classes)) for t, s in zip(trials, specs, strict=True)],
        )
        summary = "\n\n".join(trial.summary() for trial in trials)
        output.new_file("latency.txt").write_text(summary + "\n")
    print(f"\n{summary}\n\nWrote {' and '.join(map(str, output.written()))}")


def _write_video(
    path: Path, recording: Recording, specs: list[ModelSpec], queues: list[deque[Result]]
) -> None:
    """Show each task's latest result, side by side."""
    overlay, sensor = Overlay(), (recording.width, recording.height)
    latest: dict[int, Result] = {}

    def draw() -> np.typing.NDArray[np.uint8]:
        return np.hstack([overlay.draw(latest[i], specs[i], sensor) for i in sorted(latest)])

    panels = sum(map(bool, queues))
    with VideoWriter(path) as video:
        for now_ns, item in with_stream_time(recording):
            overlay.observe(item)
            if isinstance(item, Events):
                for panel, queue in enumerate(queues):
                    while queue and queue[0].t_ns <= now_ns:
                        latest[panel] = queue.popleft()
                if latest and len(latest) == panels:
                    video.add(now_ns, draw)
