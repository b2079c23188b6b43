"""Fills a folder with a teacher's labels for a recording, or for ordinary pictures."""

from __future__ import annotations

import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TypeVar

from tqdm import tqdm

from hmnet_ros.common.tasks import HMNET_TASKS
from hmnet_ros.datasets.classes import ClassMap
from hmnet_ros.datasets.coco import BOXES, DEPTH, IMAGES, MASKS, AnnotationWriter
from hmnet_ros.datasets.files import read_image, write_png
from hmnet_ros.datasets.labelled_recordings import picture_name
from hmnet_ros.datasets.maps import reindexed_mask
from hmnet_ros.datasets.sequences import first_time_ns
from hmnet_ros.datasets.teachers import TaskLabels, Teacher
from hmnet_ros.errors import SettingError
from hmnet_ros.events import SECOND
from hmnet_ros.recordings import Recording

_NOMINAL_LENS = 0.75
"""The focal length, in widths of the picture, for which depth is written if none is known."""

Item = TypeVar("Item")


class Labeller:
    """Writes the pictures, their maps and their COCO file.

    Args:
        teacher: Makes the labels.
        folder: Where they go.
        classes: Those to write for the boxes or, without boxes, for the masks. The syntax is that
            of :class:`ClassMap`.
        focal_px: The camera's focal length, or 0 if it is unknown.
    """

    def __init__(self, teacher: Teacher, folder: Path, classes: str, focal_px: float) -> None:
        self._teacher, self._folder = teacher, folder
        self._tasks = tasks = [task for task in HMNET_TASKS if task in teacher.classes]
        self._focal_px = focal_px if DEPTH in tasks else 0.0
        self.nominal_depth = DEPTH in tasks and not focal_px
        if self.nominal_depth and teacher.of_one_camera:
            raise SettingError("this teacher's depth is for one camera: give its --focal-px")
        wanted = {BOXES: teacher.default_box_classes} | ({tasks[0]: classes} if classes else {})
        self._mappings = {t: ClassMap(wanted.get(t, ""), teacher.classes[t]) for t in tasks}
        names = {task: mapping.classes for task, mapping in self._mappings.items()}
        self._writer = AnnotationWriter(folder, names, self.nominal_depth)

    def label_pictures(self, top: Path, files: Sequence[Path]) -> str:
        """Copy and label these files under a folder. Returns what was written, in words."""
        sizes = set()
        for file in _with_progress(files):
            pixels, name = read_image(file), file.relative_to(top)
            size = pixels.shape[1], pixels.shape[0]
            sizes.add(frozenset(size))  # a camera may be held upright
            if self._focal_px and len(sizes) > 1:
                raise SettingError(
                    f"{name} differs in size from {files[0].name}, so one focal length cannot "
                    "serve both: label each camera's pictures apart"
                )
            (copy := self._folder / IMAGES / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)
            self._add(name.as_posix(), size, self._teacher.label_picture(pixels, self._focal(size)))
        return self._finish()

    def label_recording(
        self, recording: Recording, rate: float, start_s: float, end_s: float
    ) -> str:
        """Label the time between these seconds. Returns what was written, in words."""
        size, first_ns = (
            (recording.width, recording.height),
            first_time_ns(recording, recording.path),
        )
        span_ns = range(first_ns + round(start_s * SECOND), first_ns + round(end_s * SECOND))
        instants = self._teacher.label_recording(recording, rate, span_ns, self._focal(size))
        for t_ns, picture, labels in _with_progress(instants):
            write_png(self._folder / IMAGES / picture_name(t_ns), picture)
            self._add(picture_name(t_ns), size, labels)
        if not self._writer.images:
            raise SettingError(f"{recording.path} has nothing to label between --start and --end")
        return self._finish()

    def _focal(self, size: tuple[int, int]) -> float:
        return self._focal_px or _NOMINAL_LENS * size[0]

    def _add(self, name: str, size: tuple[int, int], labels: TaskLabels) -> None:
        if BOXES in labels:
            labels[BOXES] = self._mappings[BOXES](labels[BOXES], by_model=True)
        if MASKS in labels:
            labels[MASKS] = reindexed_mask(labels[MASKS], self._mappings[MASKS].ids)
        self._writer.add(name, size, labels, self._focal(size))

    def _finish(self) -> str:
        teachers = " and ".join(Path(name).name for name in self._teacher.names)
        self._writer.finish(f"Model-labelled by {teachers}")
        images = self._writer.images
        boxes = sum(len(image.boxes) for image in images)
        words = {BOXES: f"{boxes} boxes", MASKS: "masks", DEPTH: "depth"}
        return f"{' and '.join(words[task] for task in self._tasks)} on {len(images)} pictures"


def _with_progress(pictures: Iterable[Item]) -> Iterable[Item]:
    return tqdm(pictures, unit=" pictures", disable=None, leave=False)
