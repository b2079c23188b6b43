"""A ROS 2 bag of a run's input and results, on the topics that the nodes would use."""

from __future__ import annotations

from itertools import count
from pathlib import Path

from hmnet_ros.events import Events, Frame
from hmnet_ros.events.jumps import follows
from hmnet_ros.events.messages import Header, event_packet, image_message
from hmnet_ros.geometry.calibration import Calibration
from hmnet_ros.inference import AnyEngine, Detections, Result, Track
from hmnet_ros.recordings.calibrated import calibrated
from hmnet_ros.recordings.recording import (
    DRIVER_TOPICS,
    EVENTS_TOPIC,
    IMAGE_TOPIC,
    BagMessage,
    BagTopic,
)
from hmnet_ros.recordings.storage.writer import BagWriter
from hmnet_ros.render.result_messages import (
    LABEL_INFO_TOPICS,
    box_outlines,
    label_info,
    result_messages,
)

_PACKETS_PER_CALIBRATION = 4


class ResultBag:
    """Holds the input as the model got it, so that it is stamped in event time like the results."""

    def __init__(
        self, path: Path, engine: AnyEngine, frame_id: str, calibration: Calibration | None
    ) -> None:
        self._bag = BagWriter(path, DRIVER_TOPICS[:1])
        self._engine, self._frame_id, self._calibration = engine, frame_id, calibration
        self._arrival_ns, self._packets = 0, count()
        self._label_info_topics = dict(LABEL_INFO_TOPICS)

    def close(self) -> None:
        self._bag.close()

    def observe(self, now_ns: int, item: Events | Frame) -> None:
        if isinstance(item, Frame):  # frames keep time when events cease
            self._arrival_ns = item.t_ns if follows(item.t_ns, self._arrival_ns) else now_ns
            image = image_message(item, self._frame_id)
            self._bag.write(BagMessage(self._arrival_ns, IMAGE_TOPIC, image))
            return
        self._arrival_ns, seq = now_ns, next(self._packets)
        header = Header(int(item.t_ns[0]), self._frame_id)
        packet = event_packet(item, header, *self._engine.sensor, seq)
        messages = [BagMessage(now_ns, EVENTS_TOPIC, packet)]
        if self._calibration and seq % _PACKETS_PER_CALIBRATION == 0:
            messages = list(calibrated(messages, self._calibration))
        for message in messages:
            self._bag.write(message)

    def add(self, result: Result) -> None:
        spec, node = self._engine.specs[result.task], f"/hmnet_{result.task}"
        header = Header(result.t_ns, self._frame_id)
        messages = result_messages(result, spec, header, self._calibration)
        if isinstance(result, Detections | Track):
            messages.append(("image_markers", box_outlines(result, header)))
        if name := self._label_info_topics.pop(result.task, None):
            classes = label_info(spec, self._engine.threshold_of(result.task), header)
            self._bag.add_topic(BagTopic(f"{node}/{name}", classes.type, True, 1), latched=True)
            messages.insert(0, (name, classes))
        for name, message in messages:
            self._bag.write(BagMessage(self._arrival_ns, f"{node}/{name}", message))
