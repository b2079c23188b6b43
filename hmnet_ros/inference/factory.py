"""Makes the engine that a node's parameters or a command's options ask for."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from hmnet_ros.common.options import ModelOptions
from hmnet_ros.common.tasks import TASKS
from hmnet_ros.errors import ModelError
from hmnet_ros.events.counters import Counters
from hmnet_ros.events.noise import NoiseFilter
from hmnet_ros.inference import AnyEngine, Follower, Perceiver, Tracker


def _follower(*arguments: Any, counters: Counters | None, **keywords: Any) -> Follower:
    return Follower(Tracker(*arguments, **keywords), counters)


_ENGINES: dict[str | None, Callable[..., AnyEngine]] = {
    None: Perceiver,
    "detection": Perceiver,
    "segmentation": Perceiver,
    "depth": Perceiver,
    "tracking": _follower,
}


def create_engine(
    options: ModelOptions,
    task: str | None,
    width: int,
    height: int,
    counters: Counters | None = None,
) -> AnyEngine:
    """``task`` is what the model must serve. None takes an HMNet of any task.

    Raises:
        ModelError: If the model cannot be had, or serves another task.
    """
    create = partial(_ENGINES[task], device=options.device, tuned=options.tuned, counters=counters)
    engine = create(options.model_name(task), width, height, threads=options.threads or None)
    if task not in (None, engine.spec.task):
        raise ModelError(f"{options.model} is a model for {engine.spec.task}, not for {task}")
    apply_options(options, engine)
    return engine


def apply_options(options: ModelOptions, engine: AnyEngine) -> None:
    """Give an engine those of the options that may change while it runs."""
    engine.configure(
        score_threshold=options.score_threshold or None,
        output_rate=options.publish_rate or TASKS[engine.spec.task].publish_rate,
    )
    noise = options.hot_pixel_rate, options.noise_support
    wanted = NoiseFilter(*engine.sensor, *noise) if any(noise) else None
    if wanted != engine.settings.noise_filter:  # a new filter would forget the hot pixels
        engine.configure(noise_filter=wanted)
