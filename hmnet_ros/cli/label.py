"""``hmnet label``"""

from __future__ import annotations

import shutil
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from tqdm import tqdm

from hmnet_ros.cli import arguments as shared
from hmnet_ros.common.files import refuse_existing, written_whole
from hmnet_ros.common.settings import Settings, setting
from hmnet_ros.datasets import own
from hmnet_ros.datasets.classes import ClassMap
from hmnet_ros.datasets.coco import ANNOTATIONS, CocoImage, write_coco
from hmnet_ros.datasets.pictures import find_pictures, read_picture
from hmnet_ros.datasets.sequences import first_time_ns
from hmnet_ros.datasets.teachers import EventTeacher, FrameTeacher
from hmnet_ros.errors import SettingError
from hmnet_ros.events import SECOND
from hmnet_ros.models.catalogue import PUBLISHED
from hmnet_ros.models.zoo import BUNDLED
from hmnet_ros.simulation.filming import DAVIS346

_FROM_COCO = "car=car+truck+bus,pedestrian=person,rider"

Teacher = EventTeacher | FrameTeacher
Item = TypeVar("Item")


@dataclass(frozen=True)
class Labelling(Settings):
    teacher: str = setting(
        "facebook/detr-resnet-50",
        "An HMNet detector's name or file, or a Hugging Face detector's name or folder.",
    )
    classes: str = setting(
        "", f"Ours, from the teacher's. By default an HMNet's own, and else {_FROM_COCO}."
    )
    threshold: float = setting(
        0.0, "The least score of an object. 0 is an HMNet's own, and else 0.7.", limits=(0, 1)
    )
    rate: float = setting(10.0, "The most pictures a second.", "Hz", (0.01, 200))
    start: float = setting(0.0, "Label from this time after the first event.", "s", (0, 1e6))
    end: float = setting(1e6, "Label up to this time.", "s", (0, 1e6))
    device: str = setting("auto", "auto, cpu, cuda or cuda:N.")


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = "In place of a recording, you may give a folder of ordinary pictures."
    shared.add_recording(parser)
    parser.add_argument(
        "output", type=Path, help="The folder for the labels, which must not exist."
    )
    shared.add_settings(parser, Labelling)


def run(arguments: Namespace) -> None:
    job, path = shared.read_settings(arguments, Labelling), Path(arguments.recording).expanduser()
    refuse_existing(arguments.output)
    is_bag = any(any(path.glob(name)) for name in ("metadata.yaml", "*.db3*", "*.mcap*"))
    files = [] if is_bag else find_pictures(path)
    credit = f"Model-labelled by {Path(job.teacher).name}"
    with written_whole(arguments.output) as folder:
        if files:
            teacher, classes = _teacher(job, DAVIS346)
            images = (_label_file(file, path, folder, teacher, classes) for file in _counted(files))
            pictures, boxes = write_coco(folder, classes.classes, credit, images)
        else:
            pictures, boxes = _label_recording(arguments, job, folder, credit)
    print(f"Wrote {boxes} boxes on {pictures} pictures to {arguments.output / ANNOTATIONS}")


def _teacher(job: Labelling, sensor: tuple[int, int]) -> tuple[Teacher, ClassMap]:
    if job.teacher in BUNDLED | PUBLISHED or Path(job.teacher).expanduser().is_file():
        ours = EventTeacher(job.teacher, sensor, job.device, job.threshold)
        return ours, ClassMap(job.classes, ours.classes)
    theirs = FrameTeacher(job.teacher, job.device, job.threshold)
    return theirs, ClassMap(job.classes or _FROM_COCO, theirs.classes)


def _counted(pictures: Iterable[Item]) -> Iterable[Item]:
    return tqdm(pictures, unit=" pictures", disable=None, leave=False)


def _label_file(
    file: Path, top: Path, folder: Path, teacher: Teacher, classes: ClassMap
) -> CocoImage:
    pixels, name = read_picture(file), Path("images", file.relative_to(top))
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(file, folder / name)
    labels = classes(teacher.label_picture(pixels), by_model=True)
    return CocoImage(name.as_posix(), (pixels.shape[1], pixels.shape[0]), labels)


def _label_recording(
    arguments: Namespace, job: Labelling, folder: Path, credit: str
) -> tuple[int, int]:
    recording = shared.read_recording(arguments)
    sensor = recording.width, recording.height
    teacher, classes = _teacher(job, sensor)
    first_ns = first_time_ns(recording, recording.path)
    span_ns = range(*(first_ns + round(s * SECOND) for s in (job.start, job.end)))
    instants = (
        (t_ns, picture, classes(labels, by_model=True))
        for t_ns, picture, labels in _counted(teacher.label_recording(recording, job.rate, span_ns))
    )
    topics = arguments.events_topic, arguments.image_topic
    source = own.relative_source(
        own.Source(str(recording.path), *topics, sensor, arguments.time_unit), arguments.output
    )
    pictures, boxes = own.write(folder, source, classes.classes, credit, instants)
    if not pictures:
        raise SettingError(f"{recording.path} has nothing to label in that span of time")
    return pictures, boxes
