"""``hmnet run``: runs a model on a recording, without ROS."""

from __future__ import annotations

import logging
import time
from argparse import ArgumentParser, Namespace
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from hmnet_ros.cli import arguments as shared
from hmnet_ros.common.options import ModelOptions
from hmnet_ros.common.settings import Settings, setting
from hmnet_ros.common.tasks import TARGET_TASK, TASKS, parse_tasks
from hmnet_ros.errors import SettingError

if TYPE_CHECKING:
    from hmnet_ros.inference import AnyEngine
    from hmnet_ros.render.excerpt import Excerpt

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class VideoOptions(Settings):
    slow_motion: float = setting(
        1.0,
        "How many times slower than real time the video plays. It has 20 pictures a second, so 10 "
        "shows each of the detector's 200 results a second.",
        limits=(1, 100),
    )


@dataclass(frozen=True)
class RunOptions(VideoOptions):
    start: float = setting(
        0.0, "Results start this long after the recording's first event.", "s", (0, 1e6)
    )
    end: float = setting(
        0.0,
        "Results end this long after the recording's first event. 0 is the recording's end.",
        "s",
        (0, 1e6),
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if 0 < self.end <= self.start:
            raise SettingError(f"end must be after start, {self.start:g}, not {self.end:g}")


def add_arguments(parser: ArgumentParser) -> None:
    shared.add_recording(parser)
    parser.add_argument(
        "--task",
        help=f"Which tasks to run in one pass, separated by commas: {', '.join(TASKS)}. With "
        "--model, the default is all of that model's tasks. Otherwise it is detection.",
    )
    shared.add_output(parser, "the recording's name followed by _hmnet")
    parser.add_argument(
        "--no-video", action="store_true", help="Write only the results, without the videos."
    )
    parser.add_argument(
        "--bag",
        action="store_true",
        help="Also write the input and the results as a ROS 2 bag (MCAP), into the subfolder bag.",
    )
    parser.add_argument(
        "--rerun",
        action="store_true",
        help="Also write the input and the results into results.rrd, for the Rerun viewer. "
        "This needs the package rerun-sdk.",
    )
    shared.add_settings(parser, RunOptions)
    parser.add_argument(
        "--box",
        metavar="X1,Y1,X2,Y2",
        help="Track the object in this box, given by its top left and bottom right corners in "
        "pixels. This selects the tracking task.",
    )
    parser.add_argument(
        "--box-time",
        type=float,
        metavar="SECONDS",
        help="The time at which the object is in --box, in seconds after the first frame. "
        "Tracking starts there. (default: that of --start)",
    )
    shared.add_settings(parser, ModelOptions)
    shared.add_calibration(parser)
    shared.add_registration(parser)


def run(arguments: Namespace) -> None:
    from hmnet_ros.render.excerpt import Excerpt
    from hmnet_ros.render.run import Run

    shared.use_threads(arguments)
    options = shared.read_settings(arguments, ModelOptions)
    wanted = shared.read_settings(arguments, RunOptions)
    recording = shared.read_recording(arguments)
    shared.register_frames(arguments, recording)
    calibration = shared.event_camera(arguments, recording, options.focal_px)
    excerpt = Excerpt(recording, wanted.start, wanted.end)
    engine = _create_engine(arguments, options, excerpt, wanted.start)
    engine.configure(focal_px=calibration.focal_px if calibration else None)
    has_other_output = len(engine.specs) > 1 or arguments.rerun or not arguments.no_video
    if engine.needs_focal_length and not has_other_output:
        raise SettingError(shared.NO_FOCAL_LENGTH)
    name = options.model_name(*engine.specs)
    print(f"model {name}, trained on {engine.spec.trained_on}", flush=True)
    if engine.needs_focal_length:
        _log.warning("%s Only relative depth is shown, and none is stored.", shared.NO_FOCAL_LENGTH)

    slow_motion = None if arguments.no_video else wanted.slow_motion
    folder = arguments.output or Path(f"{recording.path.resolve().stem}_hmnet")
    started_s = time.monotonic()
    job = Run(excerpt, engine, calibration, slow_motion, arguments.bag, arguments.rerun)
    count, paths = job.write(folder, arguments.overwrite)
    print(f"{count} results in {time.monotonic() - started_s:.2f} s: {', '.join(map(str, paths))}")
    if not recording.counters.events:
        print("The recording has no events, so these results come from its frames alone.")
    elif not count:
        print("No unbroken stretch of the recording outlasts the warm-up of 105 ms.")
    shared.print_faults(recording.counters, engine.counters)


def _create_engine(
    arguments: Namespace, options: ModelOptions, excerpt: Excerpt, start_s: float
) -> AnyEngine:
    """The engine for the tasks, aimed at ``--box`` if its task needs a target."""
    from hmnet_ros.geometry.boxes import check_box
    from hmnet_ros.inference import Follower
    from hmnet_ros.inference.factory import create_engine

    has_box, sensor = arguments.box is not None, (excerpt.recording.width, excerpt.recording.height)
    tasks = [TARGET_TASK] * has_box if arguments.task is None else parse_tasks(arguments.task)
    if has_box != any(TASKS[task].needs_target for task in tasks):
        raise SettingError(
            f"--box and --task {TARGET_TASK} need each other: give a box for that task only"
        )
    if not has_box:
        return create_engine(options, tasks, *sensor)
    box = check_box(arguments.box, sensor)
    t_ns = excerpt.frame_time_ns(start_s if arguments.box_time is None else arguments.box_time)
    follower = create_engine(options, tasks, *sensor)
    assert isinstance(follower, Follower)
    follower.aim(box, t_ns)
    return follower
