"""The settings of a model run that nodes and commands share. Importing them does not load torch."""

from __future__ import annotations

from dataclasses import dataclass

from hmnet_ros.common.settings import Settings, setting
from hmnet_ros.common.tasks import DEFAULT_TASK, SHARED_MODEL, TASKS


@dataclass(frozen=True)
class ModelOptions(Settings):
    model: str = setting(
        "auto",
        "Which model to run: a name that `hmnet models` lists, the path of a checkpoint, or a "
        "folder that `hmnet export` wrote. auto uses the bundled model.",
    )
    device: str = setting(
        "auto",
        "Where the model runs: auto, cpu, cuda, cuda:N, tensorrt or openvino. auto runs a bundled "
        "or an exported model on the CPU, and any other model on CUDA if a working GPU is "
        "present.",
    )
    tuned: bool = setting(
        True,
        "Whether to run the model with operators that are optimised for the device. "
        "false runs the plain PyTorch modules in float32, which is slower.",
    )
    threads: int = setting(
        0,
        "How many CPU threads the model uses. 0 uses one for each core, and nodes on the same "
        "machine divide the cores among them.",
        limits=(0, 256),
    )
    focal_px: float = setting(
        0.0,
        "The camera's focal length in its own pixels, which is the lens's focal length divided by "
        "the pixel pitch. Depth in metres needs it. 0 takes it from the camera's calibration.",
        "px",
        (0, 100_000),
    )
    score_threshold: float = setting(
        0.0,
        "Detections that score below this are dropped, and a tracked target that scores below it "
        "is reported as lost. 0 uses the threshold that is stored with the model.",
        limits=(0, 1),
        live=True,
    )
    publish_rate: float = setting(
        0.0,
        "How many results to produce per second of event time. 0 uses the default: 200 for "
        "detection, 20 for segmentation and depth, and one for each frame for tracking.",
        "Hz",
        (0, 200),
        live=True,
    )
    hot_pixel_rate: int = setting(
        0,
        "A pixel that keeps firing more events per second than this is ignored until it slows "
        "down. 0 turns this filter off.",
        "Hz",
        (0, 100_000),
        live=True,
    )
    noise_support: float = setting(
        0.0,
        "An event is dropped as noise unless one of the eight pixels around it fired within this "
        "many milliseconds before it. 0 turns this filter off.",
        "ms",
        (0, 1000),
        live=True,
    )

    def model_name(self, *tasks: str) -> str:
        """The model to load, with ``auto`` replaced by the bundled one for these tasks."""
        if self.model != "auto":
            return self.model
        first, *others = tasks or [DEFAULT_TASK]
        return SHARED_MODEL if others else TASKS[first].bundled_model
