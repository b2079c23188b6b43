"""Scores an HMNet on generated scenes, with frames and without."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from hmnet_ros.common.rng import Rng
from hmnet_ros.errors import HmnetError, SettingError
from hmnet_ros.evaluation.metrics import GEN1_SIZES, Report
from hmnet_ros.evaluation.tasks import TASK_EVALUATIONS, TaskEvaluation
from hmnet_ros.events import MS, Events, Frame
from hmnet_ros.inference import Perceiver, Result
from hmnet_ros.models.hmnet import ModelSpec
from hmnet_ros.simulation.filming import FRAME_CONDITIONS, SimulatedSequence
from hmnet_ros.simulation.sensor import Exposure
from hmnet_ros.simulation.world.scene import View

_FIRST_LABEL_NS = 150 * MS
_LABEL_PERIOD_NS = 50 * MS
_DARKNESS = np.float32(FRAME_CONDITIONS["dark"].light_share)
_FRAMES, _NO_FRAMES, _DARK_FRAMES = "with frames", "without frames", "with dark frames"
_BASELINE = "training average"


def evaluate(
    perceiver: Perceiver,
    sequences: Iterable[SimulatedSequence],
    min_sizes: tuple[int, int] = GEN1_SIZES,
    training_views: Iterable[View] | None = None,
) -> dict[str, Report]:
    """A report for each way to run the model, such as "with frames", from a label every 50 ms.

    All heads are scored on the same scenes, and a report holds the metrics of them all.

    Args:
        perceiver: It is given each scene's focal length.
        sequences: The scenes to run it on.
        min_sizes: The smallest diagonal and side of the boxes to score, in pixels.
        training_views: Their average is scored beside the model, for the tasks that have one.
    """
    tasks = {name: _evaluation(spec, min_sizes) for name, spec in perceiver.specs.items()}
    baselines = {} if training_views is None else _baselines(tasks, training_views)
    dark = [name for name in tasks if tasks[name].tries_dark_frames and perceiver.spec.uses_frames]
    cases = {_FRAMES: [*tasks], _NO_FRAMES: [*tasks], _BASELINE: [*baselines], _DARK_FRAMES: dark}
    scores = {
        case: {name: tasks[name].generated_score() for name in names}
        for case, names in cases.items()
        if names
    }
    for sequence in sequences:
        streams, views = _simulate(sequence, bool(dark))
        perceiver.configure(focal_px=sequence.scene.camera.focal, output_filter=views.__contains__)
        for case, totals in scores.items():
            if case == _BASELINE:
                results = [replace(x, t_ns=t_ns) for x in baselines.values() for t_ns in views]
            else:
                perceiver.set_tasks(totals)
                results = [
                    tasks[result.task].in_scored_classes(result, perceiver.specs[result.task])
                    for result in _run(perceiver, streams[case])
                ]
            if len(results) != len(views) * len(totals):
                raise HmnetError(f"the model gave no result for a label of scene {sequence.seed}")
            for result in results:
                label = tasks[result.task].generated_label(sequence.scene, views[result.t_ns])
                totals[result.task].add(label, result)
    return {
        case: {metric: x for total in totals.values() for metric, x in total.report().items()}
        for case, totals in scores.items()
    }


def _evaluation(model: ModelSpec, min_sizes: tuple[int, int]) -> TaskEvaluation:
    """Every model is scored on the same classes and depths, whatever its own are."""
    kind = TASK_EVALUATIONS[model.task]
    scored = replace(model, classes=kind.scene_classes, depth_range_m=ModelSpec.depth_range_m)
    if not (task := kind(scored, min_sizes)).accepts(model):
        raise SettingError(f"generated scenes need a model of {', '.join(scored.classes)}")
    return task


def _baselines(tasks: Mapping[str, TaskEvaluation], views: Iterable[View]) -> dict[str, Any]:
    totals: dict[str, Any] = {name: 0 for name, task in tasks.items() if task.has_baseline}
    for view in views if totals else ():
        totals = {name: total + tasks[name].tally(view) for name, total in totals.items()}
    return {name: tasks[name].baseline(total) for name, total in totals.items()}


def _simulate(
    sequence: SimulatedSequence, dark_frames: bool
) -> tuple[dict[str, list[Events | Frame]], dict[int, View]]:
    """The stream of each case, and the views to score by time. All streams have the same events."""
    streams: dict[str, list[Events | Frame]] = {_FRAMES: [], _NO_FRAMES: [], _DARK_FRAMES: []}
    views = {}
    exposure = Exposure(Rng(sequence.seed), sequence.scene.render(0).brightness)
    for t_ns, events, frame, view in sequence.steps():
        for stream in streams.values():
            stream.append(events)
        if frame:
            streams[_FRAMES].append(frame)
            if dark_frames:
                dark = exposure.develop(view.brightness * _DARKNESS)
                streams[_DARK_FRAMES].append(Frame(frame.t_ns, dark))
        if t_ns >= _FIRST_LABEL_NS and t_ns % _LABEL_PERIOD_NS == 0:
            views[t_ns] = view
    return streams, views


def _run(perceiver: Perceiver, stream: Iterable[Events | Frame]) -> Iterator[Result]:
    perceiver.reset(start_ns=0)
    for item in stream:
        yield from perceiver.feed(item)
    yield from perceiver.flush()
