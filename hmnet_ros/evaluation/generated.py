"""Scores an HMNet on generated scenes, with frames and without."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from hmnet_ros.common.rng import Rng
from hmnet_ros.errors import HmnetError
from hmnet_ros.evaluation.metrics import GEN1_SIZES, Report
from hmnet_ros.evaluation.tasks import TaskEvaluation, task_evaluation
from hmnet_ros.events import MS, Events, Frame
from hmnet_ros.inference import Perceiver, Result
from hmnet_ros.simulation.filming import FRAME_CONDITIONS, SimulatedSequence
from hmnet_ros.simulation.sensor import Exposure

_FIRST_LABEL_NS = 150 * MS
_LABEL_PERIOD_NS = 50 * MS
_DARKNESS = np.float32(FRAME_CONDITIONS["dark"].light_share)
_FRAMES, _NO_FRAMES, _DARK_FRAMES = "with frames", "without frames", "with dark frames"
_BASELINE = "training average"


def evaluate(
    perceiver: Perceiver,
    sequences: Iterable[SimulatedSequence],
    min_sizes: tuple[int, int] = GEN1_SIZES,
    baseline: Result | None = None,
) -> dict[str, Report]:
    """A report for each way to run the model, such as "with frames", from a label every 50 ms.

    Args:
        perceiver: It must give a result for every step.
        sequences: The scenes to run it on.
        min_sizes: The smallest diagonal and side of the boxes to score, in pixels.
        baseline: One fixed result, which is scored beside the model.
    """
    task = task_evaluation(perceiver.spec, min_sizes)
    cases = [_FRAMES, _NO_FRAMES]
    if baseline is not None:
        cases.append(_BASELINE)
    if task.tries_dark_frames and perceiver.spec.uses_frames:
        cases.append(_DARK_FRAMES)
    scores = {case: task.generated_score() for case in cases}
    for sequence in sequences:
        streams, labels = _simulate(sequence, task)
        for case, score in scores.items():
            results: dict[int, Result | None]
            if case == _BASELINE:
                results = dict.fromkeys(labels, baseline)
            else:
                results = {r.t_ns: r for r in _run(perceiver, streams[case]) if r.t_ns in labels}
            if results.keys() != labels.keys():
                raise HmnetError(f"the model gave no result for a label of scene {sequence.seed}")
            for t_ns, label in labels.items():
                score.add(label, results[t_ns])
    return {case: score.report() for case, score in scores.items()}


def _simulate(
    sequence: SimulatedSequence, task: TaskEvaluation
) -> tuple[dict[str, list[Events | Frame]], dict[int, Any]]:
    """The stream of each case, and the labels by their time. All streams have the same events."""
    streams: dict[str, list[Events | Frame]] = {_FRAMES: [], _NO_FRAMES: [], _DARK_FRAMES: []}
    labels = {}
    exposure = Exposure(Rng(sequence.seed), sequence.scene.render(0).brightness)
    for t_ns, events, frame, view in sequence.steps():
        for stream in streams.values():
            stream.append(events)
        if frame:
            streams[_FRAMES].append(frame)
            if task.tries_dark_frames:
                dark = exposure.develop(view.brightness * _DARKNESS)
                streams[_DARK_FRAMES].append(Frame(frame.t_ns, dark))
        if t_ns >= _FIRST_LABEL_NS and t_ns % _LABEL_PERIOD_NS == 0:
            labels[t_ns] = task.generated_label(sequence.scene, view)
    return streams, labels


def _run(perceiver: Perceiver, stream: Iterable[Events | Frame]) -> Iterator[Result]:
    perceiver.reset(start_ns=0)
    for item in stream:
        yield from perceiver.feed(item)
    yield from perceiver.flush()
