"""``hmnet convert``"""

from __future__ import annotations

import sys
from argparse import ArgumentParser, Namespace
from functools import partial
from pathlib import Path

from tqdm import tqdm

from hmnet_ros.cli import arguments as shared
from hmnet_ros.files import refuse_existing, written_whole
from hmnet_ros.recordings.bags import write_bag


def add_arguments(parser: ArgumentParser) -> None:
    shared.add_recording(parser)
    parser.add_argument("output", type=Path, help="The folder of the new ROS 2 bag.")


def run(arguments: Namespace) -> None:
    recording = shared.read_recording(arguments)
    refuse_existing(arguments.output)
    messages = recording.ros2_deliveries(partial(print, file=sys.stderr))
    with written_whole(arguments.output) as folder:
        progress = tqdm(messages, unit=" messages", disable=None, leave=False)
        write_bag(folder, recording.topics, progress)
    print(f"Wrote {arguments.output}, with {', '.join(topic.name for topic in recording.topics)}")
