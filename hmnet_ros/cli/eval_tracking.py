"""The part of ``hmnet eval`` that scores trackers."""

from __future__ import annotations

from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from tqdm import tqdm

from hmnet_ros.cli import arguments as shared
from hmnet_ros.cli.output_folder import OutputFolder
from hmnet_ros.common.settings import Settings, setting
from hmnet_ros.datasets.tables import read_numbers
from hmnet_ros.datasets.tracking import read_dataset, usable_videos
from hmnet_ros.datasets.tracking_videos import generated_videos
from hmnet_ros.errors import SettingError
from hmnet_ros.evaluation import tracking, tracking_metrics
from hmnet_ros.models.zoo import load_tracker
from hmnet_ros.render.plots import plot_curves
from hmnet_ros.simulation.sequence import SimulatedSequence

OUTPUT = "hmnet_eval"
Runs = dict[str, dict[str, tracking_metrics.Curves]]


@dataclass(frozen=True)
class TrackerEvaluation(Settings):
    dataset: str = setting("", "A split's folder, as downloaded, instead of generated drives.")
    results: str = setting(
        "", "With a tracking dataset: score the box files in this folder, not a model."
    )
    baselines: str = setting(
        "", "With a tracking dataset: a table of each video's baselines, for BOC."
    )
    csrt: bool = setting(False, "Score OpenCV's CSRT beside the tracker.")


def evaluate_tracker(
    arguments: Namespace,
    job: TrackerEvaluation,
    model: str,
    device: str,
    drives: Iterable[SimulatedSequence],
) -> dict[str, dict[str, float]]:
    """Writes the plots, and for a dataset the boxes. Returns each run's figures."""
    if (job.results or job.baselines) and not job.dataset:
        raise SettingError("--results and --baselines need --dataset")
    inputs = [Path(path) for path in (job.results, job.baselines) if path]
    output = shared.output_folder(arguments, OUTPUT, ("curves.png", "results"), inputs)
    rivals: dict[str, tracking.Maker] = {"CSRT": tracking.Csrt} if job.csrt else {}
    ours = tracking.ours(model, device)
    with output.writing():
        if job.dataset:
            runs = _on_dataset(job, model, ours, rivals, output)
        else:
            runs = _on_drives(drives, ours, rivals)
        means = {
            name: tracking_metrics.mean_curves(list(videos.values()))
            for name, videos in runs.items()
        }
        plot_curves(output.new_file("curves.png"), tracking_metrics.THRESHOLDS, means)
    print(f"Wrote {output.folder / 'curves.png'}")
    baselines = Path(job.baselines) if job.baselines else None
    return {name: tracking_metrics.report(videos, baselines) for name, videos in runs.items()}


def _on_dataset(
    job: TrackerEvaluation,
    model: str,
    ours: tracking.Maker,
    rivals: dict[str, tracking.Maker],
    output: OutputFolder,
) -> Runs:
    released = not job.results and load_tracker(model).spec.architecture.released
    videos = read_dataset(Path(job.dataset), released)
    given = {path.stem for path in Path(job.results).glob("*.txt")} if job.results else set()
    videos = usable_videos(videos, scored=() if rivals else given)
    if job.baselines:  # before the long part
        tracking_metrics.difficulties(Path(job.baselines), [video.name for video in videos])
    files = [f"{video.name}.txt" for video in videos]
    paths = [
        Path(job.results, f) if job.results else output.new_file(f"results/{f}") for f in files
    ]
    runs: Runs = defaultdict(dict)
    for video, path in zip(tqdm(videos, disable=None, leave=False), paths, strict=True):
        if not job.results:
            found = np.nan_to_num(tracking.run_video(ours, video))
            np.savetxt(path, found, "%d", "\t")  # truncated, as the authors' files are
        name = Path(job.results or model).name
        runs[name][video.name] = tracking_metrics.video_curves(video, read_numbers(path, 4))
        for name, make in rivals.items():
            runs[name][video.name] = tracking_metrics.video_curves(
                video, tracking.run_video(make, video)
            )
    return runs


def _on_drives(
    drives: Iterable[SimulatedSequence], ours: tracking.Maker, rivals: dict[str, tracking.Maker]
) -> Runs:
    trackers = {"": (ours, True), ", no events": (ours, False)}
    trackers |= {f", {name}": (make, False) for name, make in rivals.items()}
    runs: Runs = defaultdict(dict)
    for light, video in (each for drive in drives for each in generated_videos(drive)):
        for name, (make, events) in trackers.items():
            found = tracking.run_video(make, video, events)
            runs[light + name][video.name] = tracking_metrics.video_curves(video, found)
    if not runs:
        raise SettingError("these drives show nothing to track: raise --count")
    return runs
