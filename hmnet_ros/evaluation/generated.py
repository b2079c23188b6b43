"""Scores a model on generated drives, with frames and without."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from hmnet_ros.common.rng import Rng
from hmnet_ros.datasets.labels import label_objects
from hmnet_ros.errors import HmnetError
from hmnet_ros.evaluation.average_precision import GEN1_SIZES, DetectionScore
from hmnet_ros.evaluation.metrics import DepthScore, SegmentationScore
from hmnet_ros.events import MS, Events, Frame
from hmnet_ros.inference import Depth, Perceiver, Result, Segmentation
from hmnet_ros.models.hmnet import ModelSpec
from hmnet_ros.simulation.footage import LIGHTS
from hmnet_ros.simulation.sensor import Exposure
from hmnet_ros.simulation.sequence import SimulatedSequence
from hmnet_ros.simulation.world.scene import View

_FIRST_LABEL_NS = 150 * MS
_LABEL_PERIOD_NS = 50 * MS


def evaluate(
    perceiver: Perceiver,
    drives: Iterable[SimulatedSequence],
    sizes: tuple[int, int] = GEN1_SIZES,
    baseline: Result | None = None,
) -> dict[str, dict[str, float]]:
    """The metrics of each way to run, from a label every 50 ms.

    Args:
        perceiver: Must give a result for every step.
        drives: What to run it on.
        sizes: The least diagonal and side of the boxes to score.
        baseline: One fixed answer, to be scored beside the model.
    """
    spec = perceiver.spec
    names = ["with frames", "without frames", *([] if baseline is None else ["training average"])]
    names += ["with dark frames"] * (spec.task == "detection" and spec.uses_frames)
    scores = {name: _scorer(spec, sizes) for name in names}
    for drive in drives:
        items, labels = [], {}
        exposure = Exposure(Rng(drive.seed), drive.scene.render(0).brightness)
        for t_ns, events, frame, view in drive.moments():
            frames = {"with frames": frame}
            if frame and "with dark frames" in scores:
                dark = exposure.develop(view.brightness * np.float32(LIGHTS["dark"].share))
                frames["with dark frames"] = Frame(frame.t_ns, dark)
            items.append((events, frames))
            if t_ns >= _FIRST_LABEL_NS and t_ns % _LABEL_PERIOD_NS == 0:
                boxes = label_objects(
                    view.boxes, drive.scene.class_ids, view.visible, perceiver.sensor, *sizes
                )
                labels[t_ns] = {
                    "detection": boxes,
                    "segmentation": view.surfaces,
                    "depth": view.depth_m,
                }[spec.task]
        for name, score in scores.items():
            results: dict[int, Result | None]
            if name == "training average":
                results = dict.fromkeys(labels, baseline)
            else:
                results = {r.t_ns: r for r in _run(perceiver, items, name) if r.t_ns in labels}
            if results.keys() != labels.keys():
                raise HmnetError(f"the model left labels of drive {drive.seed} without a result")
            for t_ns, label in labels.items():
                score.add(label, results[t_ns])
    return {name: score.report() for name, score in scores.items()}


def _run(
    perceiver: Perceiver, items: list[tuple[Events, dict[str, Frame | None]]], case: str
) -> Iterator[Result]:
    perceiver.reset(start_ns=0)
    for events, frames in items:
        yield from perceiver.feed(events)
        if frame := frames.get(case):
            yield from perceiver.feed(frame)
    yield from perceiver.flush()


def _scorer(spec: ModelSpec, sizes: tuple[int, int]) -> Any:
    if spec.task == "detection":
        return DetectionScore(spec.classes, sizes)
    return (
        DepthScore(spec.depth_range_m) if spec.task == "depth" else SegmentationScore(spec.classes)
    )


def average_answer(spec: ModelSpec, views: Iterable[View]) -> Segmentation | Depth:
    """Each pixel's commonest class in these views, or its geometric mean depth."""
    total: Any = 0
    count: Any = 0
    for view in views:
        if spec.task == "segmentation":
            total = total + (view.surfaces == np.arange(len(spec.classes))[:, None, None])
        else:
            valid = (view.depth_m >= spec.depth_range_m[0]) & (
                view.depth_m <= spec.depth_range_m[1]
            )
            total, count = total + np.log(np.where(valid, view.depth_m, 1)), count + valid
    if spec.task == "segmentation":
        return Segmentation(0, total.argmax(0).astype(np.uint8))
    return Depth(0, np.exp(total / np.maximum(count, 1)).clip(*spec.depth_range_m))
