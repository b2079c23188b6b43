"""Makes the engine that a node's parameters or a command's options ask for."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from hmnet_ros.common.options import ModelOptions
from hmnet_ros.common.tasks import TASKS
from hmnet_ros.errors import SettingError
from hmnet_ros.events.counters import Counters
from hmnet_ros.events.noise import NoiseFilter
from hmnet_ros.inference import AnyEngine, Follower, Perceiver, Tracker


def create_engine(
    options: ModelOptions,
    tasks: Sequence[str],
    width: int,
    height: int,
    counters: Counters | None = None,
) -> AnyEngine:
    """``tasks`` are what the model must serve. Without any, all heads of an HMNet run.

    Raises:
        ModelError: If the model cannot be had, or lacks one of the tasks.
        SettingError: If no one model could serve these tasks.
    """
    arguments = options.model_name(*tasks), width, height
    shared: dict[str, Any] = {
        "device": options.device,
        "tuned": options.tuned,
        "threads": options.threads or None,
    }
    engine: AnyEngine
    if not (targeted := [task for task in tasks if TASKS[task].needs_target]):
        engine = Perceiver(*arguments, tasks=tasks or None, counters=counters, **shared)
    elif len(tasks) == 1:
        engine = Follower(Tracker(*arguments, **shared), counters)
    else:
        raise SettingError(f"{targeted[0]} has a model of its own: run it apart from other tasks")
    engine.configure(focal_px=options.focal_px or None)
    apply_options(options, engine)
    return engine


def apply_options(options: ModelOptions, engine: AnyEngine, task: str | None = None) -> None:
    """Give one head, or all, those of the options that may change while an engine runs."""
    for head in [task] if task else engine.specs:
        engine.configure(
            task=head,
            score_threshold=options.score_threshold or None,
            output_rate=options.publish_rate or TASKS[head].publish_rate,
        )
    noise = options.hot_pixel_rate, options.noise_support
    wanted = NoiseFilter(*engine.sensor, *noise) if any(noise) else None
    if wanted != engine.settings.noise_filter:  # a new filter would forget the hot pixels
        engine.configure(noise_filter=wanted)
