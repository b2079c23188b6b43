"""The settings of a model run that nodes and commands share. Importing them does not load torch."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from hmnet_ros.common.settings import Settings, setting
from hmnet_ros.common.tasks import TASKS
from hmnet_ros.errors import ModelError

if TYPE_CHECKING:
    from hmnet_ros.events.counters import Counters
    from hmnet_ros.inference import AnyEngine, Follower, Perceiver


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

    def perceiver(
        self, task: str | None, width: int, height: int, counters: Counters | None = None
    ) -> Perceiver:
        """``task`` is what the model must serve, or None for any."""
        from hmnet_ros.inference import Perceiver

        name = self.model_name(task)
        perceiver = Perceiver(name, width, height, counters=counters, **self._keywords())
        if task not in (None, perceiver.spec.task):
            raise ModelError(f"{self.model} is a model for {perceiver.spec.task}, not for {task}")
        self.adjust(perceiver)
        return perceiver

    def follower(self, width: int, height: int, counters: Counters | None = None) -> Follower:
        from hmnet_ros.inference import Follower, Tracker

        tracker = Tracker(self.model_name("tracking"), width, height, **self._keywords())
        follower = Follower(tracker, counters)
        self.adjust(follower)
        return follower

    def threshold(self, engine: AnyEngine) -> float:
        return self.score_threshold or engine.spec.score_threshold

    def adjust(self, engine: AnyEngine) -> None:
        """Give an engine the settings that may change while it runs."""
        from hmnet_ros.events.noise import NoiseFilter

        engine.configure(
            score_threshold=self.threshold(engine),
            output_rate=self.publish_rate or TASKS[engine.spec.task].publish_rate,
        )
        noise = self.hot_pixel_rate, self.noise_support
        wanted = NoiseFilter(*engine.sensor, *noise) if any(noise) else None
        if wanted != engine.settings.noise_filter:  # or it would forget its hot pixels
            engine.configure(noise_filter=wanted)

    def _keywords(self) -> dict[str, Any]:
        return {"device": self.device, "tuned": self.tuned, "threads": self.threads or None}
