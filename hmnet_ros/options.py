"""The settings of a model run that nodes and commands share. Importing them does not load torch."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from hmnet_ros.settings import Settings, setting

if TYPE_CHECKING:
    from hmnet_ros.events.counters import Counters
    from hmnet_ros.inference.perceiver import Perceiver


@dataclass(frozen=True)
class DetectorOptions(Settings):
    model: str = setting(
        "auto",
        "A name from the zoo, or a checkpoint's path. auto is gen1-b1 with CUDA, else det-nano.",
    )
    device: str = setting("auto", "auto, cpu, cuda or cuda:N.")
    tuned: bool = setting(True, "Use the faster CPU operators. false runs plain torch.")
    threads: int = setting(
        0, "For the tuned path. 0 is one for a small model, else all.", limits=(0, 256)
    )
    score_threshold: float = setting(
        0.0, "The least score of a box. 0 is the model's own.", limits=(0, 1)
    )
    publish_rate: float = setting(200.0, "Results a second of event time.", "Hz", (0.1, 200))

    def model_name(self) -> str:
        """No published detector can keep the 5 ms step on a CPU."""
        from hmnet_ros.inference.devices import choose_device

        if self.model != "auto":
            return self.model
        return "gen1-b1" if choose_device(self.device).type == "cuda" else "det-nano"

    def perceiver(self, width: int, height: int, counters: Counters | None = None) -> Perceiver:
        from hmnet_ros.inference.perceiver import Perceiver

        return Perceiver(
            self.model_name(),
            width,
            height,
            device=self.device,
            tuned=self.tuned,
            threads=self.threads or None,
            score_threshold=self.score_threshold or None,
            output_rate=self.publish_rate,
            counters=counters,
        )
