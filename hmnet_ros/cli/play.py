"""``hmnet play``: publishes a recording on ROS topics."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from contextlib import suppress
from dataclasses import dataclass

from hmnet_ros.cli import arguments as shared
from hmnet_ros.common.settings import Settings, setting


@dataclass(frozen=True)
class PlaybackRate(Settings):
    rate: float = setting(
        1.0, "How fast to play the recording, as a multiple of real time.", limits=(0.001, 1000)
    )


@dataclass(frozen=True)
class Playback(PlaybackRate):
    loop: bool = setting(False, "Start the recording again each time it ends.")
    clock: bool = setting(
        False, "Also publish the recording's time on /clock, for nodes that set use_sim_time."
    )
    wait: bool = setting(True, "Wait until the events topic has a subscriber before playing.")
    follow: str = setting(
        "",
        "Pause whenever one of these nodes falls behind. Name each node by its stats topic, such "
        "as /hmnet_detection/stats, and separate them with commas.",
    )
    publish_events: str = setting(
        "", "Publish the events on this topic instead of the recorded one."
    )
    publish_images: str = setting(
        "", "Publish the frames on this topic instead of the recorded one."
    )
    publish_camera_info: str = setting(
        "", "Publish the camera_info on this topic instead of the recorded one."
    )


def add_arguments(parser: ArgumentParser) -> None:
    shared.add_recording(parser)
    shared.add_calibration(parser)
    shared.add_settings(parser, Playback)


def run(arguments: Namespace) -> None:
    playback = shared.read_settings(arguments, Playback)
    recording = shared.read_recording(arguments)
    calibration = shared.given_calibration(arguments, recording)

    from hmnet_ros.events.messages import CAMERA_INFO, IMAGE_TYPES
    from hmnet_ros.nodes.core.process import ros_running
    from hmnet_ros.nodes.player import Player
    from hmnet_ros.recordings.calibrated import calibrated_topics

    targets = dict.fromkeys(IMAGE_TYPES, playback.publish_images) | {
        CAMERA_INFO: playback.publish_camera_info
    }
    topics = calibrated_topics(recording.topics) if calibration else recording.topics
    renames = {topic.name: targets.get(topic.type, playback.publish_events) for topic in topics}
    if recording.frame_info_topic:  # a separate frame camera's calibration keeps its name
        del renames[recording.frame_info_topic.name]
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
