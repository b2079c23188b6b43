"""The settings of a model run that nodes and commands share. Importing them does not load torch."""

from __future__ import annotations

from dataclasses import dataclass

from hmnet_ros.common.settings import Settings, setting
from hmnet_ros.common.tasks import TASKS


@dataclass(frozen=True)
class ModelOptions(Settings):
    model: str = setting(
        "auto",
        "A name from the zoo, or a checkpoint's path. auto is the task's default.",
    )
    device: str = setting(
        "auto",
        "Where the model runs: auto, cpu, cuda or cuda:N. "
        "auto is the CPU for a bundled model, and CUDA, where it works, for any other.",
    )
    tuned: bool = setting(True, "Use the faster operators. false runs plain torch in float32.")
    threads: int = setting(
        0, "For the tuned CPU path. 0 is one for each core, shared among nodes.", limits=(0, 256)
    )
    score_threshold: float = setting(
        0.0, "The least score of a box or a target. 0 is the model's own.", limits=(0, 1), live=True
    )
    publish_rate: float = setting(
        0.0,
        "Results a second of event time. 0 is 20 for maps, and else all.",
        "Hz",
        (0, 200),
        live=True,
    )
    hot_pixel_rate: int = setting(
        0,
        "Mute a pixel that keeps firing faster than this. 0 is off.",
        "Hz",
        (0, 100_000),
        live=True,
    )
    noise_support: float = setting(
        0.0,
        "Drop an event unless a neighbouring pixel fired this lately. 0 is off.",
        "ms",
        (0, 1000),
        live=True,
    )

    def model_name(self, task: str | None) -> str:
        return TASKS[task or "detection"].default_model if self.model == "auto" else self.model
