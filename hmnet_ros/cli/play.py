"""``hmnet play``"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from contextlib import suppress
from dataclasses import dataclass

from hmnet_ros.cli import arguments as shared
from hmnet_ros.common.settings import Settings, setting
from hmnet_ros.events.messages import CAMERA_INFO, IMAGE_TYPES
from hmnet_ros.recordings.calibrated import calibrated_topics


@dataclass(frozen=True)
class Pace(Settings):
    rate: float = setting(1.0, "The speed, as a multiple of real time.", limits=(0.001, 1000))


@dataclass(frozen=True)
class Playback(Pace):
    loop: bool = setting(False, "Start again at the end.")
    clock: bool = setting(False, "Also publish /clock.")
    wait: bool = setting(True, "Start only once the events have a subscriber.")
    follow: str = setting(
        "", "Stats topics, by commas. Playing pauses while one of those nodes is behind."
    )
    publish_events: str = setting(
        "", "Publish the events on this topic instead of the recorded one."
    )
    publish_images: str = setting("", "Likewise for the frames.")
    publish_camera_info: str = setting("", "Likewise for the calibration.")


def add_arguments(parser: ArgumentParser) -> None:
    shared.add_recording(parser)
    shared.add_calibration(parser)
    shared.add_settings(parser, Playback)


def run(arguments: Namespace) -> None:
    playback = shared.read_settings(arguments, Playback)
    recording = shared.read_recording(arguments)
    calibration = shared.given_calibration(arguments, recording)

    from hmnet_ros.nodes.core.runtime import ros_running
    from hmnet_ros.nodes.player import Player

    targets = dict.fromkeys(IMAGE_TYPES, playback.publish_images) | {
        CAMERA_INFO: playback.publish_camera_info
    }
    topics = calibrated_topics(recording.topics) if calibration else recording.topics
    renames = {topic.name: targets.get(topic.type, playback.publish_events) for topic in topics}
    follow = {topic.strip() for topic in playback.follow.split(",")} - {""}
    with suppress(KeyboardInterrupt), ros_running(arguments.ros_args):
        player = Player(recording, renames, playback.clock, follow, calibration)
        try:
            if playback.wait or playback.follow:
                player.wait_for_subscribers()
            player.play(playback.rate, playback.loop)
            shared.print_faults(recording.counters)
        finally:
            player.destroy_node()
