"""``hmnet run``"""

from __future__ import annotations

import io
import json
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from tqdm import tqdm

from hmnet_ros.cli import arguments as shared
from hmnet_ros.cli.output_folder import OutputFolder
from hmnet_ros.common.options import ModelOptions
from hmnet_ros.errors import SettingError
from hmnet_ros.events import SECOND, Frame
from hmnet_ros.geometry.boxes import check_box
from hmnet_ros.inference import AnyEngine, Detections, Follower, Result, Segmentation, Track
from hmnet_ros.inference.factory import create_engine
from hmnet_ros.recordings import Recording
from hmnet_ros.render.overlay import Overlay
from hmnet_ros.render.video import Video

_NAMES = {
    "detection": "detections",
    "segmentation": "labels",
    "depth": "depth",
    "tracking": "track",
}


def add_arguments(parser: ArgumentParser) -> None:
    shared.add_recording(parser)
    shared.add_output(parser, "the recording's name with _hmnet")
    parser.add_argument("--no-video", action="store_true", help="Write only the results.")
    parser.add_argument("--box", metavar="X1,Y1,X2,Y2", help="Track what lies in this box.")
    parser.add_argument(
        "--box-time",
        type=float,
        default=0.0,
        metavar="SECONDS",
        help="When the box holds, from the first frame on (default: 0).",
    )
    shared.add_task(parser)
    shared.add_settings(parser, ModelOptions)


def run(arguments: Namespace) -> None:
    options = shared.read_settings(arguments, ModelOptions)
    recording = shared.read_recording(arguments)
    engine = _engine(arguments, options, recording)
    spec, name = engine.spec, _NAMES[engine.spec.task]
    default = f"{recording.path.resolve().stem}_hmnet"
    names = f"{name}.jsonl", f"{name}.mp4", name
    output = shared.output_folder(arguments, default, names, [recording.path])
    output.adopt(_listed_maps(output.folder / f"{name}.jsonl"))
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
    """Returns how many there were."""
    spec, name, overlay, written = engine.spec, _NAMES[engine.spec.task], Overlay(), 0

    def results() -> Iterator[Result]:
        for item in recording:
            overlay.observe(item)
            yield from engine.feed(item)
        yield from engine.flush()

    with ExitStack() as stack:
        lines = stack.enter_context(output.new_file(f"{name}.jsonl").open("w"))
        video = stack.enter_context(Video(output.new_file(f"{name}.mp4"))) if with_video else None
        progress = stack.enter_context(tqdm(unit=" results", disable=None, leave=False))
        for result in results():
            fields = _save(result, spec.classes, output, f"{name}/{written:06d}")
            print(json.dumps({"t_ns": result.t_ns} | fields), file=lines)
            written += 1
            if video:
                video.add(result.t_ns, partial(overlay.draw, result, spec, engine.sensor))
            progress.update()
    return written


def _listed_maps(lines_path: Path) -> Iterator[str]:
    """The maps that an earlier run's lines name."""
    with suppress(OSError, ValueError, TypeError), lines_path.open("rb") as lines:
        for fields in map(json.loads, lines):
            if list(fields) != ["t_ns", "file"]:
                return
            yield str(fields["file"])


def _engine(arguments: Namespace, options: ModelOptions, recording: Recording) -> AnyEngine:
    if arguments.box is None and arguments.task != "tracking":
        return create_engine(options, arguments.task, recording.width, recording.height)
    if arguments.box is None or arguments.task not in (None, "tracking"):
        raise SettingError("--box and the task tracking need each other")
    box = check_box(arguments.box, (recording.width, recording.height))
    first_ns = None
    for frame in (item for item in recording if isinstance(item, Frame)):
        first_ns = frame.t_ns if first_ns is None else first_ns
        if 0 <= arguments.box_time <= (frame.t_ns - first_ns) / SECOND:
            follower = create_engine(options, "tracking", recording.width, recording.height)
            assert isinstance(follower, Follower)
            follower.aim(box, first_ns + round(arguments.box_time * SECOND))
            return follower
    raise SettingError(f"tracking needs frames, and {recording.path} has none at that time")


def _save(
    result: Result, classes: Sequence[str], output: OutputFolder, stem: str
) -> dict[str, Any]:
    """Write a map to its own file. Returns the fields of the result's JSON line."""
    if isinstance(result, Detections):
        return {
            "boxes": result.boxes.astype(float).round(3).tolist(),
            "scores": result.scores.astype(float).round(5).tolist(),
            "class_ids": result.class_ids.tolist(),
            "track_ids": result.track_ids.tolist(),
            "classes": [classes[class_id] for class_id in result.class_ids],
        }
    if isinstance(result, Track):
        box = result.box.round(3).tolist() if result.state == "tracking" else None
        return {"state": result.state, "box": box, "score": round(result.score, 5)}
    if isinstance(result, Segmentation):
        name, content = f"{stem}.png", cv2.imencode(".png", result.labels)[1].tobytes()
    else:
        np.save(buffer := io.BytesIO(), result.depth_m)  # into a file, it would hide a full disk
        name, content = f"{stem}.npy", buffer.getvalue()
    output.new_file(name).write_bytes(content)
    return {"file": name}
