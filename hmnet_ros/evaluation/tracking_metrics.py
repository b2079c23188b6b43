"""Tracking metrics, exactly as the COESOT and VisEvent toolkits compute them.

SR is the success rate: the area under the curve of IoU thresholds. PR is the precision rate: the
share of frames whose box centre is within 20 pixels. NPR is PR with distances divided by the
target's size. BOC, the breakout capability, is SR with each video weighted by its difficulty.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from hmnet_ros.datasets.files import read_lines
from hmnet_ros.datasets.tracking import TrackingVideo
from hmnet_ros.errors import RecordingError, reraise
from hmnet_ros.geometry.boxes import intersection

Floats = NDArray[np.float64]
Curves = dict[str, Floats]

THRESHOLDS = {
    "success": np.concatenate([np.arange(11) * 0.05, 1 - np.arange(9, -1, -1) * 0.05]),  # as MATLAB
    "precision": np.arange(51.0),
    "normalised_precision": np.arange(51) / 100,
}
_REPORTED = 20
"""The index of the threshold at which PR (20 pixels) and NPR (0.20) are reported."""


def video_curves(video: TrackingVideo, results: Floats) -> Curves:
    """The share of frames that pass each threshold. A frame without the target counts as failed."""
    truth, frames = video.boxes, len(video.boxes)
    if len(results) < frames:
        raise RecordingError(f"{video.name} has {len(results)} results for {frames} frames")
    found = results[:frames].copy()
    for i in range(1, frames):
        if (np.isnan(found[i]).any() or min(found[i, 2:]) <= 0) and not np.isnan(truth[i]).any():
            found[i] = found[i - 1]
    found[0] = truth[0]
    truth, found = truth[video.present], found[video.present]

    with np.errstate(divide="ignore", invalid="ignore"):
        shared = intersection(*(np.hstack([b[:, :2], b[:, :2] + b[:, 2:]]) for b in (truth, found)))
        # The areas come from the stored sizes, so that the IoU is rounded as in the toolkits.
        iou = shared / (truth[:, 2:].prod(1) + found[:, 2:].prod(1) - shared)
        centres, true_centres = (box[:, :2] + (box[:, 2:] - 1) / 2 for box in (found, truth))
        apart = centres - true_centres, centres / truth[:, 2:] - true_centres / truth[:, 2:]
    errors = np.array([iou, *(np.sqrt((each**2).sum(1)) for each in apart)])
    errors[:, ~(truth > 0).all(1)] = -1
    return {
        kind: (np.greater if kind == "success" else np.less_equal).outer(error, limits).sum(0)
        / frames
        for (kind, limits), error in zip(THRESHOLDS.items(), errors, strict=True)
    }


def mean_curves(videos: Sequence[Curves]) -> Curves:
    """The mean of each curve. Like the toolkits, it leaves out curves that are zero everywhere."""
    stacks = {kind: np.array([video[kind] for video in videos]) for kind in THRESHOLDS}
    return {kind: rows.sum(0) / max(rows.any(1).sum(), 1) for kind, rows in stacks.items()}


def report(videos: Mapping[str, Curves], baselines: Path | None = None) -> dict[str, float]:
    """PR and NPR are read at a threshold, as in the paper. The toolkit's legends show the means."""
    success, precision, normalised = mean_curves(list(videos.values())).values()
    figures = {
        "SR": success.mean(),
        "PR": precision[_REPORTED],
        "NPR": normalised[_REPORTED],
        "PR_curve_mean": precision.mean(),
        "NPR_curve_mean": normalised.mean(),
        "SR_no_video_dropped": np.mean([curves["success"] for curves in videos.values()]),
    }
    if baselines is not None:
        hard = difficulties(baselines, list(videos))
        figures["BOC"] = np.mean([c["success"].mean() * hard[name] for name, c in videos.items()])
    return {name: float(figure) for name, figure in figures.items()}


def difficulties(path: Path, names: Sequence[str]) -> dict[str, float]:
    """Each video's difficulty for BOC, which is 1 minus the mean SR of the baseline trackers.

    The table has a header, and then each video's name and its baselines' SR as fractions. If it
    has a column named ``difficulty``, that is used instead.
    """
    failure = f"{path} must have a header, and then a name and numbers on each line"
    with reraise(RecordingError, failure, ValueError, cause=False):
        header, *rows = read_lines(path)
        table = np.array([row[1:] for row in rows], float).reshape(len(rows), len(header) - 1)
    if not ((table >= 0) & (table <= 1)).all() or not table.size:
        raise RecordingError(f"{path} must hold fractions from 0 to 1, not per cent")
    given = "difficulty" in header[1:]
    column = table[:, header.index("difficulty") - 1] if given else 1 - table.mean(1)
    found = dict(zip((row[0] for row in rows), column.tolist(), strict=True))
    if missing := set(names) - found.keys():
        raise RecordingError(f"{path} lacks {len(missing)} of the videos, such as {min(missing)}")
    return found
