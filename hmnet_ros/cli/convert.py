"""``hmnet convert``: turns any recording into a ROS 2 bag."""

from __future__ import annotations

import logging
from argparse import ArgumentParser, Namespace
from pathlib import Path

from tqdm import tqdm

from hmnet_ros.cli import arguments as shared
from hmnet_ros.common.files import refuse_existing, written_whole
from hmnet_ros.recordings.bags import write_bag
from hmnet_ros.recordings.calibrated import calibrated, calibrated_topics

_log = logging.getLogger(__name__)


def add_arguments(parser: ArgumentParser) -> None:
    shared.add_recording(parser)
    parser.add_argument("output", type=Path, help="The folder to create for the new ROS 2 bag.")
    shared.add_calibration(parser)


def run(arguments: Namespace) -> None:
    recording = shared.read_recording(arguments)
    refuse_existing(arguments.output)
    topics, messages = recording.topics, recording.ros2_messages(_log.warning)
    if calibration := shared.given_calibration(arguments, recording):
        topics, messages = calibrated_topics(topics), calibrated(messages, calibration)
    with written_whole(arguments.output) as folder:
        write_bag(folder, topics, tqdm(messages, unit=" messages", disable=None, leave=False))
    print(f"Wrote {arguments.output}, with {', '.join(topic.name for topic in topics)}")
    shared.print_faults(recording.counters)
