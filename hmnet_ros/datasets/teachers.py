"""Models that label recordings and pictures: an HMNet, or frame models from Hugging Face."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from hmnet_ros.common.tasks import SHARED_MODEL
from hmnet_ros.datasets.coco import BOXES, DEPTH, MASKS
from hmnet_ros.datasets.labels import Labels
from hmnet_ros.datasets.maps import UNLABELLED
from hmnet_ros.datasets.picture_results import perceive_picture
from hmnet_ros.errors import HmnetError, ModelError, RecordingError
from hmnet_ros.events import Frame
from hmnet_ros.inference import Perceiver
from hmnet_ros.inference.rate_limiter import RateLimiter
from hmnet_ros.models.catalogue import PUBLISHED
from hmnet_ros.models.zoo import BUNDLED
from hmnet_ros.recordings import Recording
from hmnet_ros.render.overlay import Overlay

DOUBTFUL_SHARE = 0.5
"""A box that scores below the threshold, but at least this share of it, is marked as ignored."""
_HUB_TIMEOUT_S = 3
_UNKNOWN = {MASKS: UNLABELLED, DEPTH: np.nan}

Pixels = NDArray[np.uint8]
TaskLabels = dict[str, Any]
"""By task: ``Labels`` that are sorted by falling score, a class mask, or depth in metres."""
Instant = tuple[int, Pixels, TaskLabels]
"""A time, an RGB picture of the sensor's size, and its labels."""


class Teacher(ABC):
    """Gives labels in its own classes, and depth for the focal length that it is told."""

    classes: dict[str, tuple[str, ...]]
    """The classes of each task that it labels."""
    names: list[str]
    """Those of its models."""
    default_box_classes = ""
    """The classes to write unless the user names others, in the syntax of ``ClassMap``."""
    of_one_camera = False
    """Whether its depth is in true metres for the camera that it was trained on, and no other."""

    @abstractmethod
    def label_recording(
        self, recording: Recording, rate: float, span_ns: range, focal_px: float
    ) -> Iterator[Instant]:
        """Up to ``rate`` instants per second within the span."""

    @abstractmethod
    def label_picture(self, pixels: Pixels, focal_px: float) -> TaskLabels:
        """The labels of an RGB picture, in its own pixels."""


def create_teacher(
    name: str,
    backbone: str,
    tasks: Sequence[str],
    sensor: tuple[int, int],
    device: str,
    threshold: float,
    threads: int | None,
) -> Teacher:
    """An HMNet if ``name`` is one, and otherwise that Hugging Face detector with the backbone.

    Without ``tasks``, an HMNet labels for all its heads, and other teachers for detection.
    A threshold of 0 is the teacher's own.

    Raises:
        ModelError: If a model that the tasks need cannot be had.
    """
    if is_hmnet(name):
        perceiver = Perceiver(name, *sensor, tasks=tasks or None, device=device, threads=threads)
        return EventTeacher(name, perceiver, threshold)
    return FrameTeacher(tasks or [BOXES], name, backbone, device, threshold)


def is_hmnet(name: str) -> bool:
    path = Path(name).expanduser()
    return name in BUNDLED | PUBLISHED or (path.exists() and not (path / "config.json").exists())


class EventTeacher(Teacher):
    """Labels with the heads of an HMNet."""

    def __init__(self, name: str, perceiver: Perceiver, threshold: float) -> None:
        self._perceiver, self.names = perceiver, [name]
        self.classes = {task: spec.classes for task, spec in perceiver.specs.items()}
        self.of_one_camera = DEPTH in self.classes and not perceiver.needs_focal_length
        if BOXES in self.classes:
            self._threshold = threshold or perceiver.threshold_of(BOXES)
            perceiver.configure(score_threshold=self._threshold * DOUBTFUL_SHARE)

    def label_recording(
        self, recording: Recording, rate: float, span_ns: range, focal_px: float
    ) -> Iterator[Instant]:
        perceiver, overlay = self._perceiver, Overlay()
        perceiver.configure(output_rate=rate, output_filter=span_ns.__contains__, focal_px=focal_px)
        for item in recording:
            overlay.observe(item)
            for t_ns, results in groupby(perceiver.feed(item), lambda result: result.t_ns):
                # A label belongs to the step that holds its time, and a result ends its step.
                yield t_ns - 1, overlay.scene(t_ns, perceiver.sensor), self._labels([*results])

    def label_picture(self, pixels: Pixels, focal_px: float) -> TaskLabels:
        return self._labels(perceive_picture(self._perceiver, pixels, focal_px))

    def _labels(self, results: Sequence[Any]) -> TaskLabels:
        readers: dict[str, Callable[[Any], Any]] = {
            BOXES: lambda found: _boxes(
                found.boxes, found.class_ids, found.scores, self._threshold
            ),
            MASKS: lambda found: found.labels,
            DEPTH: lambda found: found.depth_m,
        }
        return {result.task: readers[result.task](result) for result in results}


class FrameTeacher(Teacher):
    """Labels frames: boxes with a Hugging Face detector, and maps with a DINOv2 backbone.

    It runs no code that comes with a model, and reads weights only from safetensors files.
    """

    default_box_classes = "car=car+truck+bus,pedestrian=person,rider"

    def __init__(
        self, tasks: Sequence[str], detector: str, backbone: str, device: str, threshold: float
    ) -> None:
        models = {task: detector if task == BOXES else backbone for task in tasks}
        self.names = [*dict.fromkeys(models.values())]
        sources = {name: _locate(name) for name in self.names}  # before the slow imports
        classes: dict[str, tuple[str, ...]] = {DEPTH: ()}
        if BOXES in tasks:
            with _loading(detector):
                self._detector = _Detector(sources[detector], device, threshold or 0.7)
            classes[BOXES] = self._detector.classes
        if _UNKNOWN.keys() & tasks:
            from hmnet_ros.datasets.map_teacher import MapTeacher

            with _loading(backbone):
                self._maps = MapTeacher(device, sources[backbone])
            classes[MASKS] = self._maps.classes
        self.classes = {task: classes[task] for task in tasks}

    def label_recording(
        self, recording: Recording, rate: float, span_ns: range, focal_px: float
    ) -> Iterator[Instant]:
        rate_limiter, sensor = RateLimiter(), (recording.width, recording.height)
        for frame in (item for item in recording if isinstance(item, Frame)):
            if frame.t_ns in span_ns and rate_limiter.is_due(frame.t_ns, rate):
                pixels: Any = frame.pixels
                pixels = pixels if pixels.ndim == 3 else np.dstack([pixels] * 3)
                labels = self._label(pixels, sensor, focal_px)
                covered = recording.registration.covered if recording.registration else None
                if covered is not None:  # a separate camera may see only part of the view
                    for task in labels.keys() & _UNKNOWN:
                        labels[task][~covered] = _UNKNOWN[task]
                yield frame.t_ns, np.asarray(cv2.resize(pixels, sensor), np.uint8), labels
        if not recording.counters.frames:
            raise RecordingError(
                f"{recording.path} has no frames: use an HMNet, such as --teacher {SHARED_MODEL}"
            )

    def label_picture(self, pixels: Pixels, focal_px: float) -> TaskLabels:
        return self._label(pixels, (pixels.shape[1], pixels.shape[0]), focal_px)

    def _label(self, pixels: Pixels, size: tuple[int, int], focal_px: float) -> TaskLabels:
        """The labels and the focal length are those of the picture at this size."""
        labels: TaskLabels = {BOXES: self._detector(pixels, size)} if BOXES in self.classes else {}
        if _UNKNOWN.keys() & self.classes:
            labels[MASKS], metres_per_pixel = (
                cv2.resize(values, size, interpolation=cv2.INTER_NEAREST_EXACT)
                for values in self._maps(pixels)
            )
            labels[DEPTH] = metres_per_pixel * (focal_px * pixels.shape[1] / size[0])
        return {task: labels[task] for task in self.classes}


class _Detector:
    def __init__(self, source: str, device: str, threshold: float) -> None:
        from transformers import AutoImageProcessor, AutoModelForObjectDetection

        from hmnet_ros.inference.devices import choose_device

        safe: dict[str, Any] = {"trust_remote_code": False}
        self._processor = AutoImageProcessor.from_pretrained(source, **safe)
        self._model = AutoModelForObjectDetection.from_pretrained(
            source, use_safetensors=True, **safe
        )
        self._device, self._threshold = choose_device(device), threshold
        self._model.to(self._device).eval().requires_grad_(False)
        names = self._model.config.id2label
        self.classes = tuple(names.get(i, "") for i in range(max(names) + 1))

    def __call__(self, pixels: Pixels, size: tuple[int, int]) -> Labels:
        outputs = self._model(**self._processor(pixels, return_tensors="pt").to(self._device))
        (found,) = self._processor.post_process_object_detection(
            outputs, threshold=self._threshold * DOUBTFUL_SHARE, target_sizes=[size[::-1]]
        )
        order = found["scores"].argsort(descending=True)
        boxes, ids, scores = (
            found[key][order].cpu().numpy() for key in ("boxes", "labels", "scores")
        )
        return _boxes(boxes.clip(0, size * 2), ids, scores, self._threshold)


def _locate(model: str) -> str:
    """A model's folder, or its name if the hub answers. The hub's own client would long retry."""
    if (folder := Path(model).expanduser()).is_dir():
        return str(folder)
    with _loading(model, Exception):  # the hub's releases use different HTTP libraries
        from huggingface_hub import constants, get_session, try_to_load_from_cache

        if isinstance(weights := try_to_load_from_cache(model, "model.safetensors"), str):
            return str(Path(weights).parent)
        get_session().head(f"{constants.ENDPOINT}/{model}", timeout=_HUB_TIMEOUT_S)
    return model


@contextmanager
def _loading(model: str, *caught: type[Exception]) -> Iterator[None]:
    caught = caught or (ImportError, OSError, ValueError)
    try:
        yield
    except HmnetError:
        raise
    except caught as error:
        cause = " ".join(str(error).split())[:300] or type(error).__name__
        remedy = (
            "run pip install transformers timm"
            if isinstance(error, ImportError)
            else "check its name and the network, or give a folder that holds the model"
        )
        raise ModelError(
            f"cannot load the teacher {model} ({cause}): {remedy}. Or use --teacher "
            f"{SHARED_MODEL}, which is bundled, but makes poorer labels"
        ) from error


def _boxes(
    boxes: NDArray[Any], class_ids: NDArray[np.int64], scores: NDArray[Any], threshold: float
) -> Labels:
    return Labels(boxes.astype(float), class_ids, scores < threshold)
