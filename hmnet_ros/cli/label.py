"""``hmnet label``: lets a teacher model label a recording or a folder of pictures."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from hmnet_ros.cli import arguments as shared
from hmnet_ros.common.files import refuse_existing, written_whole
from hmnet_ros.common.settings import Settings, setting
from hmnet_ros.common.tasks import DEFAULT_TASK, HMNET_TASKS, parse_tasks
from hmnet_ros.errors import SettingError
from hmnet_ros.geometry.registration_options import RegistrationOptions

if TYPE_CHECKING:
    from hmnet_ros.datasets.labelled_recordings import RecordingSource
    from hmnet_ros.datasets.labelling import Labeller
    from hmnet_ros.geometry.calibration import Calibration
    from hmnet_ros.recordings import Recording


@dataclass(frozen=True)
class LabelOptions(Settings):
    task: str = setting(
        "",
        f"Which labels to make: any of {', '.join(HMNET_TASKS)}, separated by commas. The default "
        "is detection, or all tasks of an HMNet teacher.",
    )
    teacher: str = setting(
        "facebook/detr-resnet-50",
        "The model that makes the labels. Give the name or file of an HMNet, which then makes all "
        "of them, or the name or folder of a Hugging Face object detector, which needs frames.",
    )
    backbone: str = setting(
        "facebook/dinov2-small",
        "The name or folder of the DINOv2-small model that makes masks and depth from frames, "
        "unless the teacher is an HMNet.",
    )
    classes: str = setting(
        "",
        "The classes of the boxes or, if no boxes are made, of the masks, separated by commas. An "
        "entry such as car=car+bus merges several of the teacher's classes into one. By default a "
        "Hugging Face detector gives car, pedestrian and rider, and other teachers keep their own.",
    )
    focal_px: float = setting(
        0.0,
        "The camera's focal length in its own pixels, for depth in metres. 0 takes it from the "
        "camera's calibration. Without either, the depth is written as nominal.",
        "px",
        (0, 100_000),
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
    shared.add_calibration(parser)
    shared.add_registration(parser)
    shared.add_threads(parser)


def run(arguments: Namespace) -> None:
    threads = shared.use_threads(arguments)
    from hmnet_ros.datasets.files import find_pictures, read_image
    from hmnet_ros.geometry.calibration import read_calibration
    from hmnet_ros.simulation.filming import DAVIS346

    options = shared.read_settings(arguments, LabelOptions)
    refuse_existing(arguments.output)
    path = Path(arguments.recording).expanduser()
    is_bag = any(any(path.glob(name)) for name in ("metadata.yaml", "*.db3*", "*.mcap*"))
    with written_whole(arguments.output) as folder:
        if files := [] if is_bag else find_pictures(path):
            height, width, _ = read_image(files[0]).shape
            lens = arguments.calibration and read_calibration(
                arguments.calibration, (width, height)
            )
            labeller = _labeller(options, folder, DAVIS346, lens, threads)
            written = labeller.label_pictures(path, files)
        else:
            recording = shared.read_recording(arguments)
            shared.register_frames(arguments, recording)
            lens = shared.given_calibration(arguments, recording) or recording.calibration()
            labeller = _labeller(
                options, folder, (recording.width, recording.height), lens, threads
            )
            written = labeller.label_recording(recording, options.rate, options.start, options.end)
            _source(arguments, recording).write(folder, arguments.output)
    print(f"Wrote {written} to {arguments.output}")
    if labeller.nominal_depth:
        print(
            "The focal length is unknown, so the depth is nominal: it serves for training, but is "
            "not in true metres. For those, give --focal-px or --calibration."
        )


def _labeller(
    options: LabelOptions,
    folder: Path,
    sensor: tuple[int, int],
    lens: Calibration | None,
    threads: int | None,
) -> Labeller:
    from hmnet_ros.datasets.labelling import Labeller
    from hmnet_ros.datasets.teachers import create_teacher, is_hmnet

    name, tasks = options.teacher, parse_tasks(options.task) if options.task else []
    if {*tasks} - {*HMNET_TASKS}:
        raise SettingError(f"only {', '.join(HMNET_TASKS)} can be labelled, not {options.task}")
    if (
        tasks
        and DEFAULT_TASK not in tasks
        and not (is_hmnet(name) or name == LabelOptions().teacher)
    ):
        raise SettingError(f"{name} is no HMNet. For masks and depth, give DINOv2 as --backbone")
    teacher = create_teacher(
        name, options.backbone, tasks, sensor, options.device, options.threshold, threads
    )
    focal_px = options.focal_px or (lens.focal_px if lens else 0.0)
    return Labeller(teacher, folder, options.classes, focal_px)


def _source(arguments: Namespace, recording: Recording) -> RecordingSource:
    from hmnet_ros.datasets.labelled_recordings import RecordingSource

    names = "calibration", *RegistrationOptions.declarations()
    return RecordingSource(
        str(recording.path),
        arguments.events_topic,
        arguments.image_topic,
        (recording.width, recording.height),
        arguments.time_unit,
        **{name: getattr(arguments, name) or "" for name in names},
    )
