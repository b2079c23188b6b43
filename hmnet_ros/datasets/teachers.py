"""Models that label recordings and pictures: an HMNet, or a Hugging Face detector."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import cv2
import numpy as np
import torch
from numpy.typing import NDArray

from hmnet_ros.datasets.labels import Labels
from hmnet_ros.datasets.picture_detection import detect_in_picture
from hmnet_ros.errors import ModelError, RecordingError
from hmnet_ros.events import Frame
from hmnet_ros.inference import Detections, Perceiver
from hmnet_ros.inference.devices import choose_device
from hmnet_ros.inference.rate_limiter import RateLimiter
from hmnet_ros.recordings import Recording
from hmnet_ros.render.overlay import Overlay

DOUBTFUL_SHARE = 0.5
"""A box that scores below the threshold, but at least this share of it, is marked as ignored."""

Pixels = NDArray[np.uint8]


class EventTeacher:
    """Labels with an HMNet detector.

    Both teachers give labels in their own classes, sorted by falling score.
    """

    def __init__(self, model: str, sensor: tuple[int, int], device: str, threshold: float) -> None:
        self._perceiver = perceiver = Perceiver(model, *sensor, device=device)
        if perceiver.spec.task != "detection":
            raise ModelError(f"{model} is a model for {perceiver.spec.task}, not a detector")
        self.classes = perceiver.spec.classes
        self._threshold = threshold or perceiver.score_threshold
        perceiver.configure(score_threshold=self._threshold * DOUBTFUL_SHARE)

    def label_recording(
        self, recording: Recording, rate: float, span_ns: range
    ) -> Iterator[tuple[int, Pixels, Labels]]:
        """Up to ``rate`` instants per second within the span: a time, an RGB picture, labels."""
        perceiver, overlay = self._perceiver, Overlay()
        perceiver.configure(output_rate=rate, output_filter=span_ns.__contains__)
        for item in recording:
            overlay.observe(item)
            for found in perceiver.feed(item):
                assert isinstance(found, Detections)
                labels = _labels(found.boxes, found.class_ids, found.scores, self._threshold)
                # A label belongs to the step that holds its time, and a result ends its step.
                yield found.t_ns - 1, overlay.scene(found.t_ns, perceiver.sensor), labels

    def label_picture(self, pixels: Pixels) -> Labels:
        found = detect_in_picture(self._perceiver, pixels)
        return _labels(found.boxes, found.class_ids, found.scores, self._threshold)


class FrameTeacher:
    """Labels frames with a Hugging Face detector.

    It runs no code that comes with the model, and reads weights only from safetensors files.
    """

    def __init__(self, model: str, device: str, threshold: float) -> None:
        try:
            from transformers import AutoImageProcessor, AutoModelForObjectDetection

            safe: dict[str, Any] = {"trust_remote_code": False}
            self._processor = AutoImageProcessor.from_pretrained(model, **safe)
            self._model = AutoModelForObjectDetection.from_pretrained(
                model, use_safetensors=True, **safe
            )
        except (ImportError, OSError, ValueError) as error:
            cause = " ".join(str(error).split())[:300]
            remedy = ": pip install transformers timm" * isinstance(error, ImportError)
            raise ModelError(f"cannot load the teacher {model} ({cause}){remedy}") from error
        self._device, self._threshold = choose_device(device), threshold or 0.7
        self._model.to(self._device).eval()
        names = self._model.config.id2label
        self.classes = tuple(names.get(i, "") for i in range(max(names) + 1))

    def label_recording(
        self, recording: Recording, rate: float, span_ns: range
    ) -> Iterator[tuple[int, Pixels, Labels]]:
        rate_limiter, sensor = RateLimiter(), (recording.width, recording.height)
        for frame in (item for item in recording if isinstance(item, Frame)):
            if frame.t_ns in span_ns and rate_limiter.is_due(frame.t_ns, rate):
                pixels: Any = frame.pixels
                pixels = pixels if pixels.ndim == 3 else np.dstack([pixels] * 3)
                small: Any = cv2.resize(pixels, sensor)
                yield frame.t_ns, small, self._detect(pixels, sensor)
        if not recording.counters.frames:
            raise RecordingError(f"{recording.path} has no frames: use an HMNet as teacher")

    def label_picture(self, pixels: Pixels) -> Labels:
        return self._detect(pixels, (pixels.shape[1], pixels.shape[0]))

    @torch.no_grad()
    def _detect(self, pixels: Pixels, size: tuple[int, int]) -> Labels:
        outputs = self._model(**self._processor(pixels, return_tensors="pt").to(self._device))
        (found,) = self._processor.post_process_object_detection(
            outputs, threshold=self._threshold * DOUBTFUL_SHARE, target_sizes=[size[::-1]]
        )
        order = found["scores"].argsort(descending=True)
        boxes, ids, scores = (
            found[key][order].cpu().numpy() for key in ("boxes", "labels", "scores")
        )
        return _labels(boxes.clip(0, size * 2), ids, scores, self._threshold)


def _labels(
    boxes: NDArray[Any], class_ids: NDArray[np.int64], scores: NDArray[Any], threshold: float
) -> Labels:
    return Labels(boxes.astype(float), class_ids, scores < threshold)
