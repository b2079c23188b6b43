"""``hmnet run``"""

from __future__ import annotations

import json
import sys
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from contextlib import closing

from tqdm import tqdm

from hmnet_ros.cli import arguments as shared
from hmnet_ros.events import SECOND, STEP_NS
from hmnet_ros.inference import Detections
from hmnet_ros.options import DetectorOptions
from hmnet_ros.render.video import Video


def add_arguments(parser: ArgumentParser) -> None:
    shared.add_recording(parser)
    shared.add_output(parser, "the recording's name with _hmnet")
    parser.add_argument("--no-video", action="store_true", help="Write only the JSON lines.")
    shared.add_settings(parser, DetectorOptions)


def run(arguments: Namespace) -> None:
    options = shared.read_settings(arguments, DetectorOptions)
    recording = shared.read_recording(arguments)
    names = ["detections.jsonl"] + ["detections.mp4"] * (not arguments.no_video)
    paths = shared.output_files(arguments, f"{recording.path.resolve().stem}_hmnet", *names)
    perceiver = options.perceiver(recording.width, recording.height)
    classes, started_s = perceiver.spec.classes, time.monotonic()
    print(f"model {options.model_name()}, trained on {perceiver.spec.trained_on}", file=sys.stderr)

    paths[0].parent.mkdir(parents=True, exist_ok=True)
    with (
        paths[0].open("w") as lines,
        closing(Video(paths[-1], classes, *perceiver.sensor)) as video,
        tqdm(unit=" results", disable=None, leave=False) as progress,
    ):

        def write(results: list[Detections]) -> None:
            progress.update(len(results))
            for result in results:
                print(_json_line(result, classes), file=lines)
                if not arguments.no_video:
                    video.add(result)

        for item in recording:
            video.overlay.observe(item)
            write(perceiver.feed(item))
        write(perceiver.flush())

    counters = perceiver.counters
    covered_s, spent_s = counters.steps * STEP_NS / SECOND, time.monotonic() - started_s
    written = ", ".join(str(path) for path in paths if path.exists())
    print(
        f"{counters.outputs} results for {covered_s:.2f} s of events in {spent_s:.2f} s: {written}"
    )
    if not counters.outputs:
        print("The recording ends within the warm-up of 105 ms.")
    for name, count in (recording.counters.faults() | counters.faults()).items():
        print(f"{name.replace('_', ' ')}: {count}")


def _json_line(result: Detections, classes: Sequence[str]) -> str:
    line = {
        "t_ns": result.t_ns,
        "boxes": result.boxes.astype(float).round(3).tolist(),
        "scores": result.scores.astype(float).round(5).tolist(),
        "class_ids": result.class_ids.tolist(),
        "classes": [classes[class_id] for class_id in result.class_ids],
    }
    return json.dumps(line)
