"""``hmnet demo``: plays a recording into the nodes, and makes a video of their results."""

from __future__ import annotations

import logging
import tempfile
from argparse import ArgumentParser, Namespace
from dataclasses import dataclass, replace
from pathlib import Path

from hmnet_ros.cli import arguments as shared
from hmnet_ros.cli.play import PlaybackRate
from hmnet_ros.cli.run import VideoOptions
from hmnet_ros.cli.simulate import SimulationOptions
from hmnet_ros.common.options import ModelOptions
from hmnet_ros.common.settings import setting
from hmnet_ros.common.tasks import HMNET_TASKS, SHARED_MODEL, TASKS, parse_tasks
from hmnet_ros.errors import SettingError

_DRIVE = SimulationOptions(seed=0)
_FOCAL = ModelOptions.declarations()["focal_px"]
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Demo(VideoOptions, PlaybackRate):
    tasks: str = setting(
        ",".join(HMNET_TASKS),
        "Which tasks to show side by side, separated by commas. One process runs them all.",
    )
    focal_px: float = setting(0.0, _FOCAL.description, _FOCAL.unit, _FOCAL.limits)


def add_arguments(parser: ArgumentParser) -> None:
    shared.add_recording(parser, optional="Without a recording, a simulated drive is used.")
    shared.add_output(parser, "demo")
    shared.add_settings(parser, Demo)
    shared.add_calibration(parser)


def run(arguments: Namespace) -> None:
    from hmnet_ros.simulation.export import export_sequence

    demo = shared.read_settings(arguments, Demo)
    tasks = parse_tasks(demo.tasks)
    for task in tasks:
        if TASKS[task].needs_target:
            raise SettingError(f"{task} needs a target: use `hmnet run --box`")
    output = shared.output_folder(arguments, "demo", ("demo.mp4", "latency.txt"))
    with tempfile.TemporaryDirectory() as scratch, output.writing():
        if arguments.recording is None:
            print("Generating a drive...", flush=True)
            arguments.recording = Path(scratch, "drive")
            export_sequence(next(_DRIVE.sequences()), arguments.recording)
        summary = _play_and_film(arguments, demo, tasks, output.new_file("demo.mp4"))
        output.new_file("latency.txt").write_text(summary + "\n")
    print(f"\n{summary}\n\nWrote {' and '.join(map(str, output.written()))}")


def _play_and_film(arguments: Namespace, demo: Demo, tasks: list[str], video: Path) -> str:
    """Returns the nodes' summaries."""
    from hmnet_ros.inference import Depth
    from hmnet_ros.models.zoo import read_specs
    from hmnet_ros.nodes.core.replay import play_through_nodes
    from hmnet_ros.render.excerpt import Excerpt
    from hmnet_ros.render.panels import write_panels

    recording = shared.read_recording(arguments)
    sensor, specs = (recording.width, recording.height), read_specs(SHARED_MODEL)
    camera = shared.event_camera(arguments, recording, demo.focal_px)
    # The depth node is silent without a focal length. With its training lens, it gives relative
    # depth unchanged, and the metres are dropped below.
    focal_px = camera.focal_px if camera else specs[Depth.task].lens * recording.width
    options = ModelOptions(SHARED_MODEL, focal_px=focal_px)
    play = shared.player_arguments(arguments, recording, demo.rate)
    outputs = play_through_nodes(play, sensor, dict.fromkeys(tasks, options))
    trials = dict(zip(tasks, outputs, strict=True))
    results = {task: trial.results(specs[task].classes) for task, trial in trials.items()}
    if camera is None and Depth.task in results:
        _log.warning("%s Only relative depth is shown.", shared.NO_FOCAL_LENGTH)
        maps = results[Depth.task]
        results[Depth.task] = [replace(m, depth_m=None) for m in maps if isinstance(m, Depth)]
    write_panels(video, Excerpt(recording), results, specs, demo.slow_motion)
    return "\n\n".join(f"{'task':11}{task}\n{trial.summary()}" for task, trial in trials.items())
