"""``hmnet demo``"""

from __future__ import annotations

import tempfile
from argparse import ArgumentParser, Namespace
from collections import deque
from contextlib import closing
from pathlib import Path

from hmnet_ros.cli import arguments as shared
from hmnet_ros.cli.play import Pace
from hmnet_ros.cli.simulate import DriveOptions
from hmnet_ros.cli.through_ros import through_ros
from hmnet_ros.events import Events
from hmnet_ros.models.zoo import load_model
from hmnet_ros.options import DetectorOptions
from hmnet_ros.render.video import Video
from hmnet_ros.simulation.export import export_drive


def add_arguments(parser: ArgumentParser) -> None:
    shared.add_recording(parser, optional="By default, a generated drive.")
    shared.add_output(parser, "demo")
    shared.add_settings(parser, Pace)
    shared.add_settings(parser, DetectorOptions)


def run(arguments: Namespace) -> None:
    options = shared.read_settings(arguments, DetectorOptions)
    rate = shared.read_settings(arguments, Pace).rate
    video_path, summary_path = shared.output_files(
        arguments, "demo", "detections.mp4", "latency.txt"
    )
    classes = load_model(options.model_name()).spec.classes
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.recording is None:
            print("Generating a drive...", flush=True)
            arguments.recording = Path(scratch, "drive")
            export_drive(next(DriveOptions().drives()), arguments.recording)
        recording = shared.read_recording(arguments)
        trial = through_ros(recording, options, rate)

        video_path.parent.mkdir(parents=True, exist_ok=True)
        results = deque(trial.results(classes))
        with closing(Video(video_path, classes, recording.width, recording.height)) as video:
            for item in recording:
                video.overlay.observe(item)
                while results and isinstance(item, Events) and results[0].t_ns <= item.t_ns[-1]:
                    video.add(results.popleft())
    summary_path.write_text(trial.summary() + "\n")
    written = " and ".join(str(path) for path in (video_path, summary_path) if path.exists())
    print(f"\n{trial.summary()}\n\nWrote {written}")
