"""SR, PR, NPR and BOC, as the COESOT and VisEvent toolkits compute them, oddities included."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from hmnet_ros.datasets.tables import read_lines
from hmnet_ros.datasets.tracking_videos import Video
from hmnet_ros.errors import RecordingError

Floats = NDArray[np.float64]
Curves = dict[str, Floats]

THRESHOLDS = {
    "success": np.concatenate([np.arange(11) * 0.05, 1 - np.arange(9, -1, -1) * 0.05]),  # as MATLAB
    "precision": np.arange(51.0),
    "normalised_precision": np.arange(51) / 100,
}
_REPORTED = 20
"""The index of 20 pixels, and of 0.20."""


def video_curves(video: Video, results: Floats) -> Curves:
    """At each threshold, the share of frames that pass. One in which the target is absent fails."""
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
        ends = np.minimum(*(box[:, :2] + box[:, 2:] for box in (truth, found)))
        shared = (ends - np.maximum(truth[:, :2], found[:, :2])).clip(0).prod(1)
        iou = shared / (truth[:, 2:].prod(1) + found[:, 2:].prod(1) - shared)
        ours, theirs = (box[:, :2] + (box[:, 2:] - 1) / 2 for box in (found, truth))
        apart = ours - theirs, ours / truth[:, 2:] - theirs / truth[:, 2:]
    errors = np.array([iou, *(np.sqrt((each**2).sum(1)) for each in apart)])
    errors[:, ~(truth > 0).all(1)] = -1
    return {
        kind: (np.greater if kind == "success" else np.less_equal).outer(error, limits).sum(0)
        / frames
        for (kind, limits), error in zip(THRESHOLDS.items(), errors, strict=True)
    }


def mean_curves(videos: Sequence[Curves]) -> Curves:
    """Each over the videos for which it is not zero everywhere."""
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
    """From a table with a header, then each video's name and its baselines' SR, as fractions.

    A column named ``difficulty`` is used instead of the others.
    """
    try:
        header, *rows = read_lines(path)
        table = np.array([row[1:] for row in rows], float).reshape(len(rows), len(header) - 1)
    except ValueError as error:
        raise RecordingError(
            f"{path} must have a header, then a name and numbers a line"
        ) from error
    if not ((table >= 0) & (table <= 1)).all() or not table.size:
        raise RecordingError(f"{path} must hold fractions from 0 to 1, not per cent")
    given = "difficulty" in header[1:]
    column = table[:, header.index("difficulty") - 1] if given else 1 - table.mean(1)
    found = dict(zip((row[0] for row in rows), column.tolist(), strict=True))
    if missing := set(names) - found.keys():
        raise RecordingError(f"{path} lacks {len(missing)} of the videos, such as {min(missing)}")
    return found
