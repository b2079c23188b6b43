"""``hmnet label``"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from dataclasses import dataclass
from pathlib import Path

from tqdm import tqdm

from hmnet_ros.cli import arguments as shared
from hmnet_ros.errors import SettingError
from hmnet_ros.events import SECOND
from hmnet_ros.files import refuse_existing, written_whole
from hmnet_ros.models.catalogue import PUBLISHED
from hmnet_ros.models.zoo import BUNDLED
from hmnet_ros.settings import Settings, setting
from hmnet_ros.training.datasets import own
from hmnet_ros.training.datasets.takes import first_time_ns
from hmnet_ros.training.teachers import EventTeacher, FrameTeacher, as_labels, parse_classes

_FROM_COCO = "car=car+truck+bus,pedestrian=person"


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
    shared.add_recording(parser)
    parser.add_argument(
        "output", type=Path, help="The folder for the labels, which must not exist."
    )
    shared.add_settings(parser, Labelling)


def run(arguments: Namespace) -> None:
    job, recording = shared.read_settings(arguments, Labelling), shared.read_recording(arguments)
    refuse_existing(arguments.output)
    ours = job.teacher in BUNDLED | PUBLISHED or Path(job.teacher).expanduser().is_file()
    teacher = (EventTeacher if ours else FrameTeacher)(
        job.teacher, recording, job.device, job.threshold
    )
    classes = {name: {i} for i, name in enumerate(teacher.classes)}
    if job.classes or not ours:
        classes = parse_classes(job.classes or _FROM_COCO, teacher.classes)
    first_ns = first_time_ns(recording, recording.path)
    span_ns = range(*(first_ns + round(s * SECOND) for s in (job.start, job.end)))
    seen = tqdm(teacher.look(job.rate, span_ns), unit=" pictures", disable=None, leave=False)
    instants = (
        own.Labelled(found.t_ns, picture, as_labels(found, classes, teacher.threshold))
        for found, picture in seen
    )
    topics, sensor = (
        (arguments.events_topic, arguments.image_topic),
        (recording.width, recording.height),
    )
    source = own.relative_source(own.Source(str(recording.path), *topics, sensor), arguments.output)
    with written_whole(arguments.output) as folder:
        credit = f"Model-labelled by {Path(job.teacher).name}"
        pictures, boxes = own.write(folder, source, list(classes), credit, instants)
        if not pictures:
            raise SettingError(f"{recording.path} has nothing to label in that span of time")
    print(f"Wrote {boxes} boxes on {pictures} pictures to {arguments.output / own.ANNOTATIONS}")
