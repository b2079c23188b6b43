"""The part of ``hmnet eval`` that scores trackers."""

from __future__ import annotations

from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from tqdm import tqdm

from hmnet_ros.cli import arguments as shared
from hmnet_ros.common.output_folder import OutputFolder
from hmnet_ros.common.settings import Settings, setting
from hmnet_ros.common.tasks import TARGET_TASK
from hmnet_ros.errors import SettingError

if TYPE_CHECKING:
    from hmnet_ros.evaluation.tracking import TrackerFactory
    from hmnet_ros.evaluation.tracking_metrics import Curves
    from hmnet_ros.simulation.filming import SimulatedSequence

    Runs = dict[str, dict[str, Curves]]
    """For each tracker or case, the curves of each video."""

OUTPUT = "hmnet_eval"


@dataclass(frozen=True)
class TrackerOptions(Settings):
    dataset: str = setting(
        "",
        "The dataset to score on, instead of generated scenes. Give the folder of a benchmark's "
        "split as it was downloaded, a folder from hmnet label, or pictures with COCO annotations.",
    )
    results: str = setting(
        "",
        "A folder with one text file of boxes for each video of a tracking dataset. These boxes "
        "are scored, and no model is run.",
    )
    baselines: str = setting(
        "",
        "A table of the success rates of baseline trackers on each video of a tracking dataset. "
        "With it, the breakout capability score (BOC) is reported as well.",
    )
    csrt: bool = setting(False, "Also score OpenCV's CSRT tracker, for comparison.")


def evaluate_tracker(
    arguments: Namespace,
    options: TrackerOptions,
    model: str,
    device: str,
    threads: int | None,
    sequences: Iterable[SimulatedSequence],
) -> dict[str, dict[str, float]]:
    """Write the plots and, for a dataset, the boxes. Return each run's metrics."""
    from hmnet_ros.evaluation import tracking, tracking_metrics
    from hmnet_ros.render.plots import plot_curves

    if (options.results or options.baselines) and not options.dataset:
        raise SettingError("--results and --baselines need --dataset")
    inputs = [Path(path) for path in (options.results, options.baselines) if path]
    output = shared.output_folder(arguments, OUTPUT, ("curves.png", "results"), inputs)
    others: dict[str, TrackerFactory] = {"CSRT": tracking.Csrt} if options.csrt else {}
    ceutrack = tracking.ceutrack_factory(model, device, threads)
    with output.writing():
        if options.dataset:
            runs = _on_dataset(options, model, ceutrack, others, output)
        else:
            runs = _on_generated(sequences, ceutrack, others)
        means = {
            name: tracking_metrics.mean_curves(list(videos.values()))
            for name, videos in runs.items()
        }
        plot_curves(output.new_file("curves.png"), tracking_metrics.THRESHOLDS, means)
    print(f"Wrote {output.folder / 'curves.png'}")
    baselines = Path(options.baselines) if options.baselines else None
    return {name: tracking_metrics.report(videos, baselines) for name, videos in runs.items()}


def _on_dataset(
    options: TrackerOptions,
    model: str,
    ceutrack: TrackerFactory,
    others: dict[str, TrackerFactory],
    output: OutputFolder,
) -> Runs:
    from hmnet_ros.datasets.files import read_numbers
    from hmnet_ros.datasets.tracking import read_dataset, usable_videos
    from hmnet_ros.evaluation import tracking, tracking_metrics
    from hmnet_ros.models.zoo import read_specs

    released = not options.results and read_specs(model)[TARGET_TASK].architecture.released
    videos = read_dataset(Path(options.dataset), released)
    given = (
        {path.stem for path in Path(options.results).glob("*.txt")} if options.results else set()
    )
    videos = usable_videos(videos, scored=() if others else given)
    if options.baselines:  # before the long part
        tracking_metrics.difficulties(Path(options.baselines), [video.name for video in videos])
    files = [f"{video.name}.txt" for video in videos]
    paths = [
        Path(options.results, f) if options.results else output.new_file(f"results/{f}")
        for f in files
    ]
    runs: Runs = defaultdict(dict)
    for video, path in zip(tqdm(videos, disable=None, leave=False), paths, strict=True):
        if not options.results:
            found = np.nan_to_num(tracking.run_video(ceutrack, video))
            np.savetxt(path, found, "%d", "\t")  # truncated, as the authors' files are
        name = Path(options.results or model).name
        runs[name][video.name] = tracking_metrics.video_curves(video, read_numbers(path, 4))
        for name, make in others.items():
            runs[name][video.name] = tracking_metrics.video_curves(
                video, tracking.run_video(make, video)
            )
    return runs


def _on_generated(
    sequences: Iterable[SimulatedSequence],
    ceutrack: TrackerFactory,
    others: dict[str, TrackerFactory],
) -> Runs:
    from hmnet_ros.datasets.tracking import generated_videos
    from hmnet_ros.evaluation import tracking, tracking_metrics

    trackers = {"": (ceutrack, True), ", no events": (ceutrack, False)}
    trackers |= {f", {name}": (make, False) for name, make in others.items()}
    runs: Runs = defaultdict(dict)
    for condition, video in (each for sequence in sequences for each in generated_videos(sequence)):
        for name, (make, events) in trackers.items():
            found = tracking.run_video(make, video, events)
            runs[condition + name][video.name] = tracking_metrics.video_curves(video, found)
    if not runs:
        raise SettingError("these scenes show nothing to track: raise --count")
    return runs
