"""``hmnet run``: runs a model on a recording, without ROS."""

from __future__ import annotations

import json
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial

from tqdm import tqdm

from hmnet_ros.cli import arguments as shared
from hmnet_ros.common.options import ModelOptions
from hmnet_ros.common.output_folder import OutputFolder
from hmnet_ros.common.tasks import TARGET_TASK, TASKS
from hmnet_ros.errors import SettingError
from hmnet_ros.events import SECOND, Frame
from hmnet_ros.geometry.boxes import check_box
from hmnet_ros.inference import AnyEngine, Follower, Result
from hmnet_ros.inference.factory import create_engine
from hmnet_ros.recordings import Recording
from hmnet_ros.render.overlay import Overlay
from hmnet_ros.render.result_files import RESULT_FORMATS, listed_maps
from hmnet_ros.render.video import VideoWriter


def add_arguments(parser: ArgumentParser) -> None:
    shared.add_recording(parser)
    shared.add_output(parser, "the recording's name followed by _hmnet")
    parser.add_argument(
        "--no-video", action="store_true", help="Write only the results, without the video."
    )
    parser.add_argument(
        "--box",
        metavar="X1,Y1,X2,Y2",
        help="Track the object in this box, given by its top left and bottom right corners in "
        "pixels. This selects the tracking task.",
    )
    parser.add_argument(
        "--box-time",
        type=float,
        default=0.0,
        metavar="SECONDS",
        help="The time at which the object is in --box, in seconds after the first frame. "
        "Tracking starts there. (default: 0)",
    )
    shared.add_task(parser)
    shared.add_settings(parser, ModelOptions)


def run(arguments: Namespace) -> None:
    options = shared.read_settings(arguments, ModelOptions)
    recording = shared.read_recording(arguments)
    engine = _create_engine(arguments, options, recording)
    spec, name = engine.spec, RESULT_FORMATS[engine.spec.task].name
    default = f"{recording.path.resolve().stem}_hmnet"
    names = f"{name}.jsonl", f"{name}.mp4", name
    output = shared.output_folder(arguments, default, names, [recording.path])
    output.adopt(listed_maps(output.folder / f"{name}.jsonl"))
    print(f"model {options.model_name(spec.task)}, trained on {spec.trained_on}", flush=True)

    started_s = time.monotonic()
    with output.writing():
        written = _write_results(recording, engine, output, with_video=not arguments.no_video)
        if not written:
            recording.require_events()
    spent_s = time.monotonic() - started_s
    print(f"{written} results in {spent_s:.2f} s: {', '.join(map(str, output.written()))}")
    if not recording.counters.events:
        print("The recording has no events, so these results come from its frames alone.")
    elif not written:
        print("No unbroken stretch of the recording outlasts the warm-up of 105 ms.")
    shared.print_faults(recording.counters, engine.counters)


def _write_results(
    recording: Recording, engine: AnyEngine, output: OutputFolder, with_video: bool
) -> int:
    """Run the engine over the recording, and return the number of results."""
    spec, overlay, written = engine.spec, Overlay(), 0
    name, fields_of = RESULT_FORMATS[spec.task]

    def save_file(suffix: str, content: bytes) -> str:
        path = f"{name}/{written:06d}{suffix}"
        output.new_file(path).write_bytes(content)
        return path

    def results() -> Iterator[Result]:
        for item in recording:
            overlay.observe(item)
            yield from engine.feed(item)
        yield from engine.flush()

    with ExitStack() as stack:
        lines = stack.enter_context(output.new_file(f"{name}.jsonl").open("w"))
        video = (
            stack.enter_context(VideoWriter(output.new_file(f"{name}.mp4"))) if with_video else None
        )
        progress = stack.enter_context(tqdm(unit=" results", disable=None, leave=False))
        for result in results():
            fields = fields_of(result, spec.classes, save_file)
            print(json.dumps({"t_ns": result.t_ns} | fields), file=lines)
            written += 1
            if video:
                video.add(result.t_ns, partial(overlay.draw, result, spec, engine.sensor))
            progress.update()
    return written


def _create_engine(arguments: Namespace, options: ModelOptions, recording: Recording) -> AnyEngine:
    """The engine for the task, aimed at ``--box`` if the task needs a target."""
    has_box, sensor = arguments.box is not None, (recording.width, recording.height)
    task = arguments.task or (TARGET_TASK if has_box else None)
    if has_box != (task is not None and TASKS[task].needs_target):
        raise SettingError(
            f"--box and --task {TARGET_TASK} need each other: give a box for that task only"
        )
    if not has_box:
        return create_engine(options, [task] if task else [], *sensor)
    box, t_ns = check_box(arguments.box, sensor), _box_time_ns(recording, arguments.box_time)
    follower = create_engine(options, [task], *sensor)
    assert isinstance(follower, Follower)
    follower.aim(box, t_ns)
    return follower


def _box_time_ns(recording: Recording, after_s: float) -> int:
    """The time that lies so long after the first frame. The frames must last until then."""
    first_ns = None
    for frame in (item for item in recording if isinstance(item, Frame)):
        first_ns = frame.t_ns if first_ns is None else first_ns
        if 0 <= after_s <= (frame.t_ns - first_ns) / SECOND:
            return first_ns + round(after_s * SECOND)
    raise SettingError(f"tracking needs frames, and {recording.path} has none at that time")
