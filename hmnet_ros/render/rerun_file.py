"""A Rerun recording of a run's input and results, on one timeline."""

from __future__ import annotations

import math
import os
import shutil
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, ClassVar

import cv2
import numpy as np
import rerun as rr
import rerun.blueprint as rrb

from hmnet_ros.events import Events, Frame
from hmnet_ros.geometry.boxes3d import backproject
from hmnet_ros.geometry.calibration import Calibration
from hmnet_ros.geometry.camera_model import CameraModel
from hmnet_ros.inference import AnyEngine, Depth, Detections, Result, Segmentation, Track
from hmnet_ros.render.overlay import POLARITY_COLOURS
from hmnet_ros.render.painters import BOX_COLOURS, LABEL_COLOURS, box_colour, depth_colours

_VIEWS = {
    "detection": ("frame", "events", "boxes"),
    "segmentation": ("frame", "labels"),
    "depth": ("depth", "relative_depth"),
    "tracking": ("frame", "events", "target"),
}
"""The entities under ``camera`` that each task's view shows at first."""


class RerunFile:
    """Times count from ``origin_ns``. The 3D view needs depth in metres, and a calibration."""

    def __init__(
        self, path: Path, engine: AnyEngine, origin_ns: int, calibration: Calibration | None
    ) -> None:
        self._engine, self._origin_ns = engine, origin_ns
        self._camera = CameraModel(calibration, engine.sensor) if calibration else None
        self._detections: Detections | None = None
        self._depth: Depth | None = None
        views: list[Any] = [
            rrb.Spatial2DView(
                name=task, origin="camera", contents=[f"camera/{name}" for name in _VIEWS[task]]
            )
            for task in engine.specs
        ]
        if calibration and Depth.task in engine.specs:
            views.append(rrb.Spatial3DView(name="3D", contents=["camera/depth", "boxes3d"]))
        self._stream = rr.RecordingStream("hmnet")
        self._stream.log("/", rr.ViewCoordinates.RDF, static=True)
        if calibration:
            matrix = np.reshape(calibration.k, (3, 3))
            pinhole = rr.Pinhole(image_from_camera=matrix, resolution=engine.sensor)
            self._stream.log("camera", pinhole, static=True)
        if spec := engine.specs.get(Segmentation.task):
            classes = zip(range(256), spec.classes, LABEL_COLOURS.tolist(), strict=False)
            self._stream.log("camera/labels", rr.AnnotationContext(list(classes)), static=True)
        # Rerun's writer hangs on a full disk. So it writes into a pipe, which a thread empties.
        source, sink = os.pipe()
        self._copying = ThreadPoolExecutor(1).submit(_copy, source, path)
        with os.fdopen(sink, "wb"):
            self._stream.save(f"/dev/fd/{sink}", rrb.Blueprint(rrb.Grid(*views)))

    def close(self) -> None:
        self._stream.disconnect()
        self._copying.result()

    def observe(self, now_ns: int, item: Events | Frame) -> None:
        if isinstance(item, Frame):
            image = rr.Image(cv2.resize(item.pixels, self._engine.sensor))
            self._log(item.t_ns, "camera/frame", image.compress(jpeg_quality=90))
        else:
            places = np.column_stack([item.x, item.y]) + np.float32(0.5)
            points = rr.Points2D(places, colors=POLARITY_COLOURS[item.p], radii=0.3)
            self._log(now_ns, "camera/events", points)

    def add(self, result: Result) -> None:
        self._LOGGERS[result.task](self, result)
        if self._detections and self._depth and self._detections.t_ns == self._depth.t_ns:
            self._log_boxes3d(self._detections, self._depth)
            self._depth = None

    def _log(self, t_ns: int, entity: str, archetype: Any) -> None:
        self._stream.set_time("time", duration=np.timedelta64(t_ns - self._origin_ns, "ns"))
        self._stream.log(entity, archetype)

    def _names(self, result: Detections) -> list[str]:
        return [self._engine.specs[result.task].classes[i] for i in result.class_ids]

    def _captions(self, result: Detections) -> list[str]:
        return list(map("{} #{}".format, self._names(result), result.track_ids))

    def _log_boxes(self, result: Detections) -> None:
        self._detections = result
        colours = list(map(box_colour, result.class_ids))
        self._log(
            result.t_ns, "camera/boxes", _boxes(result.boxes, colours, self._captions(result))
        )

    def _log_target(self, result: Track) -> None:
        box = _boxes(result.box, [BOX_COLOURS[3]], [f"target {result.score:.2f}"])
        shown = box if result.state == "tracking" else rr.Clear(recursive=False)
        self._log(result.t_ns, "camera/target", shown)

    def _log_labels(self, result: Segmentation) -> None:
        self._log(result.t_ns, "camera/labels", rr.SegmentationImage(result.labels))

    def _log_depth(self, result: Depth) -> None:
        self._depth = result
        if result.depth_m is None:  # as colours, since Rerun would show any number as metres
            colours = rr.Image(depth_colours(result.relative))
            self._log(result.t_ns, "camera/relative_depth", colours)
        else:
            self._log(result.t_ns, "camera/depth", rr.DepthImage(result.depth_m, meter=1))

    def _log_boxes3d(self, found: Detections, depth: Depth) -> None:
        if self._camera is None or depth.depth_m is None:
            return
        boxes = backproject(found.boxes, self._names(found), depth.depth_m, self._camera)
        rows = zip(boxes, self._captions(found), found.class_ids, strict=True)
        placed = [(box, caption, class_id) for box, caption, class_id in rows if box]
        archetype = rr.Boxes3D(
            centers=[box.centre_m for box, _, _ in placed],
            sizes=[box.size_m for box, _, _ in placed],
            rotation_axis_angles=[
                rr.RotationAxisAngle((0, 1, 0), radians=box.bearing) for box, _, _ in placed
            ],
            labels=[f"{caption}, {math.hypot(*box.centre_m):.1f} m" for box, caption, _ in placed],
            colors=[box_colour(class_id) for _, _, class_id in placed],
        )
        self._log(found.t_ns, "boxes3d", archetype)

    _LOGGERS: ClassVar[dict[str, Callable[[RerunFile, Any], None]]] = {
        "detection": _log_boxes,
        "segmentation": _log_labels,
        "depth": _log_depth,
        "tracking": _log_target,
    }


def _copy(pipe: int, path: Path) -> None:
    """Reads the pipe to its end, even if the file cannot be written."""
    with os.fdopen(pipe, "rb") as source:
        try:
            with path.open("wb") as file:
                shutil.copyfileobj(source, file)
        finally:
            while source.read(1 << 20):
                pass


def _boxes(corners: Any, colours: list[Any], captions: list[str]) -> Any:
    return rr.Boxes2D(
        array=np.reshape(corners, (-1, 4)),
        array_format=rr.Box2DFormat.XYXY,
        colors=colours,
        labels=captions,
        show_labels=True,
    )
