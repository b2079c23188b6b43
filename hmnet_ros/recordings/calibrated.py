"""Adds a calibration to the messages of a recording."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from hmnet_ros.errors import MessageError
from hmnet_ros.events import MS
from hmnet_ros.events.messages import (
    CAMERA_INFO,
    EVENT_LAYOUTS,
    Header,
    Message,
    camera_info_message,
    read_event_message,
)
from hmnet_ros.geometry.calibration import Calibration
from hmnet_ros.recordings.recording import BagMessage, BagTopic
from hmnet_ros.recordings.topics import beside

_PERIOD_NS = 40 * MS
"""The calibration is repeated as often as a DAVIS sends it, for subscribers that join late."""


def calibrated_topics(topics: Sequence[BagTopic]) -> list[BagTopic]:
    """A recording's topics, with a ``camera_info`` beside the events in place of any recorded."""
    info = BagTopic(beside(topics[0].name, "camera_info"), CAMERA_INFO, True, 10)
    return [*(topic for topic in topics if topic.name != info.name), info]


def calibrated(
    bag_messages: Iterable[BagMessage], calibration: Calibration
) -> Iterator[BagMessage]:
    """The messages for :func:`calibrated_topics`. The calibration has the events' header."""
    sent_ns, own_topic, recorded = None, None, dict[str, BagMessage]()
    for bag_message in bag_messages:
        arrival_ns, topic, message = bag_message
        due = sent_ns is None or not 0 <= arrival_ns - sent_ns < _PERIOD_NS
        if due and message.type in EVENT_LAYOUTS:
            with suppress(MessageError):
                info = _as_message(calibration, read_event_message(message).header)
                sent_ns, own_topic = arrival_ns, beside(topic, "camera_info")
                yield BagMessage(arrival_ns, own_topic, info)
        if message.type == CAMERA_INFO:
            recorded[topic] = bag_message
        else:
            yield bag_message
        while own_topic and recorded:  # only the events show which is a frame camera's, and stays
            topic, held = recorded.popitem()
            if topic != own_topic:
                yield held._replace(arrival_ns=arrival_ns)


def _as_message(info: Calibration, header: Header) -> Message:
    matrices = info.d, info.k, info.r, info.p
    return camera_info_message(header, info.width, info.height, info.distortion_model, matrices)
