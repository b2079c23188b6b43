"""``hmnet run``"""

from __future__ import annotations

import json
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from tqdm import tqdm

from hmnet_ros.boxes import check_box
from hmnet_ros.cli import arguments as shared
from hmnet_ros.errors import SettingError
from hmnet_ros.events import SECOND, Frame
from hmnet_ros.inference import Detections, Engine, Result, Segmentation, Track
from hmnet_ros.options import ModelOptions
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
    paths = lines_path, video_path, maps = shared.output_files(
        arguments, default, f"{name}.jsonl", f"{name}.mp4", name
    )
    print(f"model {options.model_name(spec.task)}, trained on {spec.trained_on}", flush=True)

    for stale in [*maps.glob("[0-9]" * 6 + ".png"), *maps.glob("[0-9]" * 6 + ".npy"), video_path]:
        stale.unlink(missing_ok=True)
    (maps if spec.task in ("segmentation", "depth") else maps.parent).mkdir(
        parents=True, exist_ok=True
    )
    overlay, started_s, written = Overlay(), time.monotonic(), 0
    with (
        lines_path.open("w") as lines,
        closing(Video(video_path)) as video,
        tqdm(unit=" results", disable=None, leave=False) as progress,
    ):

        def write(results: Sequence[Result]) -> None:
            nonlocal written
            for result in results:
                fields = {"t_ns": result.t_ns} | _save(result, spec.classes, maps, written)
                print(json.dumps(fields), file=lines)
                written += 1
                if not arguments.no_video:
                    video.add(result.t_ns, partial(overlay.draw, result, spec, engine.sensor))
            progress.update(len(results))

        for item in recording:
            overlay.observe(item)
            write(engine.feed(item))
        write(engine.flush())

    spent_s = time.monotonic() - started_s
    files = ", ".join(str(path) for path in paths if path.exists())
    print(f"{written} results in {spent_s:.2f} s: {files}")
    if not written:
        print("The recording ends within the warm-up of 105 ms.")
    for fault, count in (recording.counters.faults() | engine.counters.faults()).items():
        print(f"{fault.replace('_', ' ')}: {count}")


def _engine(arguments: Namespace, options: ModelOptions, recording: Recording) -> Engine:
    if arguments.box is None and arguments.task != "tracking":
        return options.perceiver(arguments.task, recording.width, recording.height)
    if arguments.box is None or arguments.task not in (None, "tracking"):
        raise SettingError("--box and the task tracking need each other")
    box = check_box(arguments.box, (recording.width, recording.height))
    first_ns = None
    for frame in (item for item in recording if isinstance(item, Frame)):
        first_ns = frame.t_ns if first_ns is None else first_ns
        if 0 <= arguments.box_time <= (frame.t_ns - first_ns) / SECOND:
            follower = options.follower(recording.width, recording.height)
            follower.aim(box, first_ns + round(arguments.box_time * SECOND))
            return follower
    raise SettingError(f"tracking needs frames, and {recording.path} has none at that time")


def _save(result: Result, classes: Sequence[str], maps: Path, number: int) -> dict[str, Any]:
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
        path = maps / f"{number:06d}.png"
        path.write_bytes(cv2.imencode(".png", result.labels)[1].tobytes())
    else:
        path = maps / f"{number:06d}.npy"
        np.save(path, result.depth_m)
    return {"file": f"{maps.name}/{path.name}"}
