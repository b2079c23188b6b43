"""``hmnet label``: lets a teacher model label a recording or a folder of pictures."""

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
from hmnet_ros.datasets import labelled_recordings
from hmnet_ros.datasets.classes import ClassMap
from hmnet_ros.datasets.coco import AnnotatedImage, write_annotations
from hmnet_ros.datasets.files import find_pictures, read_image
from hmnet_ros.datasets.sequences import first_time_ns
from hmnet_ros.datasets.teachers import EventTeacher, FrameTeacher
from hmnet_ros.errors import SettingError
from hmnet_ros.events import SECOND
from hmnet_ros.models.catalogue import PUBLISHED
from hmnet_ros.models.zoo import BUNDLED
from hmnet_ros.recordings.coco import ANNOTATIONS
from hmnet_ros.simulation.filming import DAVIS346

_FROM_COCO = "car=car+truck+bus,pedestrian=person,rider"

Teacher = EventTeacher | FrameTeacher
Item = TypeVar("Item")


@dataclass(frozen=True)
class LabelOptions(Settings):
    teacher: str = setting(
        "facebook/detr-resnet-50",
        "The model that makes the labels. Give the name or file of an HMNet detector, or the "
        "name or folder of a Hugging Face object detector, which needs frames.",
    )
    classes: str = setting(
        "",
        "The classes to write, separated by commas. An entry such as car=car+bus merges several "
        "of the teacher's classes into one. By default an HMNet keeps its own classes, and a "
        f"Hugging Face detector uses {_FROM_COCO}.",
    )
    threshold: float = setting(
        0.0,
        "The lowest score at which a box becomes a label. A box that scores between half this and "
        "this is marked as ignored. 0 uses an HMNet's own threshold, or 0.7 for a Hugging Face "
        "detector.",
        limits=(0, 1),
    )
    rate: float = setting(
        10.0, "How many pictures to label per second of the recording, at most.", "Hz", (0.01, 200)
    )
    start: float = setting(
        0.0, "Labelling starts this long after the recording's first event.", "s", (0, 1e6)
    )
    end: float = setting(
        1e6, "Labelling ends this long after the recording's first event.", "s", (0, 1e6)
    )
    device: str = setting(
        "auto",
        "Where the teacher runs: cpu, cuda or cuda:N. With auto, a bundled model runs on the CPU, "
        "and any other runs on CUDA if that works.",
    )


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = "In place of a recording, you may give a folder of ordinary pictures."
    shared.add_recording(parser)
    parser.add_argument(
        "output", type=Path, help="The folder to write the labels to. It must not exist yet."
    )
    shared.add_settings(parser, LabelOptions)


def run(arguments: Namespace) -> None:
    options, path = (
        shared.read_settings(arguments, LabelOptions),
        Path(arguments.recording).expanduser(),
    )
    refuse_existing(arguments.output)
    is_bag = any(any(path.glob(name)) for name in ("metadata.yaml", "*.db3*", "*.mcap*"))
    files = [] if is_bag else find_pictures(path)
    credit = f"Model-labelled by {Path(options.teacher).name}"
    with written_whole(arguments.output) as folder:
        if files:
            teacher, classes = _teacher(options, DAVIS346)
            images = (
                _label_file(file, path, folder, teacher, classes) for file in _with_progress(files)
            )
            pictures, boxes = write_annotations(folder, classes.classes, credit, images)
        else:
            pictures, boxes = _label_recording(arguments, options, folder, credit)
    print(f"Wrote {boxes} boxes on {pictures} pictures to {arguments.output / ANNOTATIONS}")


def _teacher(options: LabelOptions, sensor: tuple[int, int]) -> tuple[Teacher, ClassMap]:
    if options.teacher in BUNDLED | PUBLISHED or Path(options.teacher).expanduser().is_file():
        hmnet = EventTeacher(options.teacher, sensor, options.device, options.threshold)
        return hmnet, ClassMap(options.classes, hmnet.classes)
    detector = FrameTeacher(options.teacher, options.device, options.threshold)
    return detector, ClassMap(options.classes or _FROM_COCO, detector.classes)


def _with_progress(pictures: Iterable[Item]) -> Iterable[Item]:
    return tqdm(pictures, unit=" pictures", disable=None, leave=False)


def _label_file(
    file: Path, top: Path, folder: Path, teacher: Teacher, classes: ClassMap
) -> AnnotatedImage:
    pixels, name = read_image(file), Path("images", file.relative_to(top))
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(file, folder / name)
    labels = classes(teacher.label_picture(pixels), by_model=True)
    return AnnotatedImage(name.as_posix(), (pixels.shape[1], pixels.shape[0]), labels)


def _label_recording(
    arguments: Namespace, options: LabelOptions, folder: Path, credit: str
) -> tuple[int, int]:
    recording = shared.read_recording(arguments)
    sensor = recording.width, recording.height
    teacher, classes = _teacher(options, sensor)
    first_ns = first_time_ns(recording, recording.path)
    span_ns = range(*(first_ns + round(s * SECOND) for s in (options.start, options.end)))
    instants = (
        (t_ns, picture, classes(labels, by_model=True))
        for t_ns, picture, labels in _with_progress(
            teacher.label_recording(recording, options.rate, span_ns)
        )
    )
    topics = arguments.events_topic, arguments.image_topic
    source = labelled_recordings.relative_source(
        labelled_recordings.RecordingSource(
            str(recording.path), *topics, sensor, arguments.time_unit
        ),
        arguments.output,
    )
    pictures, boxes = labelled_recordings.write(folder, source, classes.classes, credit, instants)
    if not pictures:
        raise SettingError(f"{recording.path} has nothing to label between --start and --end")
    return pictures, boxes
