"""``hmnet convert``: turns any recording into a ROS 2 bag."""

from __future__ import annotations

import logging
from argparse import ArgumentParser, Namespace
from pathlib import Path

from hmnet_ros.cli import arguments as shared
from hmnet_ros.common.files import refuse_existing, written_whole

_log = logging.getLogger(__name__)


def add_arguments(parser: ArgumentParser) -> None:
    shared.add_recording(parser)
    parser.add_argument("output", type=Path, help="The folder to create for the new ROS 2 bag.")
    shared.add_storage(parser)
    shared.add_calibration(parser)
    shared.add_registration(parser)


def run(arguments: Namespace) -> None:
    from tqdm import tqdm

    from hmnet_ros.recordings.calibrated import calibrated, calibrated_topics
    from hmnet_ros.recordings.recording import DRIVER_TOPICS, as_bag_messages
    from hmnet_ros.recordings.storage.writer import write_bag

    recording = shared.read_recording(arguments)
    refuse_existing(arguments.output)
    shared.register_frames(arguments, recording)
    calibration = shared.given_calibration(arguments, recording)
    topics, messages = recording.topics, recording.ros2_messages(_log.warning)
    if recording.registration:  # the new bag is that of one camera, which took the frames too
        topics, calibration = list(DRIVER_TOPICS), calibration or recording.calibration()
        messages = as_bag_messages(recording, recording.width, recording.height)
    if calibration:
        topics, messages = calibrated_topics(topics), calibrated(messages, calibration)
    with written_whole(arguments.output) as folder:
        progress = tqdm(messages, unit=" messages", disable=None, leave=False)
        write_bag(folder, topics, progress, arguments.storage)
    print(f"Wrote {arguments.output}, with {', '.join(topic.name for topic in topics)}")
    shared.print_faults(recording.counters)
