"""Models that label a recording: an HMNet on events, or a Hugging Face detector on frames."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import cv2
import numpy as np
import torch

from hmnet_ros.errors import ModelError, RecordingError, SettingError
from hmnet_ros.events import Frame
from hmnet_ros.inference import Detections, Perceiver
from hmnet_ros.inference.devices import choose_device
from hmnet_ros.inference.pacing import Pacer
from hmnet_ros.recordings import Recording
from hmnet_ros.render.overlay import Overlay
from hmnet_ros.render.painters import Picture
from hmnet_ros.training.detection_loss import iou
from hmnet_ros.training.labels import Labels

DOUBTFUL_SHARE = 0.5
"""A box that reaches this share of the threshold is neither an object nor background."""
_SAME_OBJECT_IOU = 0.6


class EventTeacher:
    def __init__(self, model: str, recording: Recording, device: str, threshold: float) -> None:
        self._recording = recording
        self._perceiver = Perceiver(model, recording.width, recording.height, device=device)
        if self._perceiver.spec.task != "detection":
            raise ModelError(f"{model} is a model for {self._perceiver.spec.task}, not a detector")
        self.classes = self._perceiver.spec.classes
        self.threshold = threshold or self._perceiver.score_threshold

    def look(self, rate: float, span_ns: range) -> Iterator[tuple[Detections, Picture]]:
        """Its boxes down to the doubtful ones, by falling score, with an RGB picture to each."""
        perceiver, overlay = self._perceiver, Overlay()
        perceiver.score_threshold, perceiver.output_rate = self.threshold * DOUBTFUL_SHARE, rate
        perceiver.is_wanted = span_ns.__contains__
        for item in self._recording:
            overlay.observe(item)
            for result in perceiver.feed(item):
                # A label belongs to the step that holds its time, and a result ends its step.
                yield (
                    replace(result, t_ns=result.t_ns - 1),
                    overlay.scene(result.t_ns, perceiver.sensor),
                )


class FrameTeacher:
    """Runs no code that comes with a model, and reads only safetensors."""

    def __init__(self, model: str, recording: Recording, device: str, threshold: float) -> None:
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
        self._recording, self._device = recording, choose_device(device)
        self._model.to(self._device).eval()
        names = self._model.config.id2label
        self.classes = tuple(names.get(i, "") for i in range(max(names) + 1))
        self.threshold = threshold or 0.7

    def look(self, rate: float, span_ns: range) -> Iterator[tuple[Detections, Picture]]:
        """As :meth:`EventTeacher.look`."""
        pacer, sensor = Pacer(), (self._recording.width, self._recording.height)
        for frame in (item for item in self._recording if isinstance(item, Frame)):
            if frame.t_ns in span_ns and pacer.is_due(frame.t_ns, rate):
                pixels = frame.pixels if frame.pixels.ndim == 3 else np.dstack([frame.pixels] * 3)
                yield self._detect(frame.t_ns, pixels, sensor), cv2.resize(pixels, sensor)
        if not self._recording.counters.frames:
            raise RecordingError(f"{self._recording.path} has no frames: use an HMNet as teacher")

    @torch.no_grad()
    def _detect(self, t_ns: int, pixels: Picture, sensor: tuple[int, int]) -> Detections:
        outputs = self._model(**self._processor(pixels, return_tensors="pt").to(self._device))
        (found,) = self._processor.post_process_object_detection(
            outputs, threshold=self.threshold * DOUBTFUL_SHARE, target_sizes=[sensor[::-1]]
        )
        order = found["scores"].argsort(descending=True)
        boxes, scores, ids = (
            found[key][order].cpu().numpy() for key in ("boxes", "scores", "labels")
        )
        return Detections(t_ns, boxes.clip(0, sensor * 2), scores, ids, np.zeros_like(ids))


def parse_classes(text: str, theirs: Sequence[str]) -> dict[str, set[int]]:
    """From ``car=car+bus,dog`` to the teacher's class ids for each of ours."""
    classes = {}
    for entry in filter(str.strip, text.split(",")):
        name, _, sources = (part.strip() for part in entry.partition("="))
        wanted = {source.strip() for source in (sources or name).split("+")}
        if unknown := wanted - {*theirs}:
            known = ", ".join(sorted({*theirs}))
            raise SettingError(f"the teacher knows no {min(unknown)!r}, only: {known}")
        classes[name] = {i for i, source in enumerate(theirs) if source in wanted}
    if not classes:
        raise SettingError("classes must name at least one, as in car=car+truck")
    return classes


def as_labels(found: Detections, classes: Mapping[str, set[int]], threshold: float) -> Labels:
    """In our classes. Of two boxes on one object, as for car and truck, the better stays."""
    ours = {theirs: i for i, group in enumerate(classes.values()) for theirs in group}
    boxes, kept = torch.from_numpy(found.boxes), list[int]()
    ids = np.array([ours.get(class_id, -1) for class_id in found.class_ids.tolist()], np.int64)
    for i in np.flatnonzero((ids >= 0) & (found.boxes[:, 2:] >= found.boxes[:, :2] + 1).all(1)):
        if not any(ids[j] == ids[i] and iou(boxes[i], boxes[j]) > _SAME_OBJECT_IOU for j in kept):
            kept.append(i)
    return Labels(found.boxes[kept].astype(float), ids[kept], found.scores[kept] < threshold)
