"""ROS 2 bags (MCAP and SQLite) and ROS 1 bags."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path
from typing import Literal

import yaml
from rosbags import rosbag1, rosbag2
from rosbags.interfaces import (
    Connection,
    Qos,
    QosDurability,
    QosHistory,
    QosLiveliness,
    QosReliability,
    QosTime,
)

from hmnet_ros.errors import MessageError, RecordingError
from hmnet_ros.events import Events, Frame
from hmnet_ros.events.camera import CameraStream
from hmnet_ros.events.messages import (
    CAMERA_INFO,
    EVENT_LAYOUTS,
    IMAGE,
    IMAGE_TYPES,
    Message,
    typestore,
)
from hmnet_ros.recordings.recording import Delivery, Recording, Topic

_EVENTS_FIRST_DIGEST = "732c9cc0"
"""Of a rare ROS 1 variant of EventArray, which must not be read as the usual one."""
_FOREVER = QosTime(9223372036, 854775807)
_DEFAULT_QOS = Qos(
    history=QosHistory.KEEP_LAST,
    depth=10,
    reliability=QosReliability.RELIABLE,
    durability=QosDurability.VOLATILE,
    deadline=_FOREVER,
    lifespan=_FOREVER,
    liveliness=QosLiveliness.AUTOMATIC,
    liveliness_lease_duration=_FOREVER,
    avoid_ros_namespace_conventions=False,
)
_log = logging.getLogger(__name__)


class Bag(Recording):
    """The events of one topic, and the frames that belong to them. Bad messages are counted."""

    def __init__(self, path: Path, events_topic: str | None, image_topic: str | None) -> None:
        super().__init__(path)
        ros1 = path.suffix == ".bag" and path.is_file()
        self.format = "ROS 1 bag" if ros1 else "ROS 2 bag"
        self._serialisation: Literal["cdr", "ros1"] = "ros1" if ros1 else "cdr"
        found: dict[str, Topic] = {}
        for reader in self._readers():
            found |= {c.topic: _topic(c) for c in reader.connections if c.msgcount}
        events = self._choose(found, events_topic, tuple(EVENT_LAYOUTS), "events_topic")
        if events is None:
            others = ", ".join(f"{topic.name} ({topic.type})" for topic in found.values())
            raise RecordingError(f"{path} has no event topic, only: {others or 'none'}")
        near = _beside(events.name, found) if image_topic is None else found
        images = None
        if image_topic != "":
            images = self._choose(near, image_topic, IMAGE_TYPES, "image_topic")
        self._camera_topics = [events, *([images] if images else [])]
        info = found.get(events.name.rpartition("/")[0] + "/camera_info")
        self.topics = self._camera_topics + ([info] if info and info.type == CAMERA_INFO else [])
        self._read_geometry()

    def _choose(
        self, found: dict[str, Topic], name: str | None, types: Sequence[str], option: str
    ) -> Topic | None:
        fitting = {topic.name: topic for topic in found.values() if topic.type in types}
        if name is None and len(fitting) <= 1:
            return next(iter(fitting.values()), None)
        if name not in fitting:
            cause = f"has no {option} {name}" if name else "has several cameras"
            raise RecordingError(
                f"{self.path} {cause}: set {option} to one of: {', '.join(fitting) or 'none'}"
            )
        return fitting[name]

    def _read_geometry(self) -> None:
        camera, fault = CameraStream(), "it is empty"
        for delivery in self._deliveries(self.topics[:1]):
            try:
                camera.read(delivery.message)
            except MessageError as error:
                fault = str(error)
            if camera.sensor:
                (self.width, self.height), self.encoding = camera.sensor, camera.encoding
                return
        raise RecordingError(f"{self.path} has no usable message on {self.topics[0].name}: {fault}")

    def _stored_items(self) -> Iterator[Events | Frame]:
        camera = CameraStream(self.counters)
        for delivery in self._deliveries(self._camera_topics):
            try:
                items = camera.read(delivery.message)
            except MessageError as error:
                if self.counters.bad_messages == 1:
                    _log.warning(
                        "%s: dropped a message on %s: %s", self.path, delivery.topic, error
                    )
                continue
            if camera.sensor not in (None, (self.width, self.height)):
                raise RecordingError(
                    f"{self.path} changes its sensor's size to {camera.sensor} midway"
                )
            yield from items

    def deliveries(self) -> Iterator[Delivery]:
        return self._deliveries(self.topics)

    def _deliveries(self, topics: list[Topic]) -> Iterator[Delivery]:
        types = {topic.name: topic.type for topic in topics}
        for reader in self._readers():
            wanted = [c for c in reader.connections if c.topic in types]
            with self._failures_named():
                for connection, arrival_ns, data in reader.messages(wanted) if wanted else ():
                    message = Message(types[connection.topic], bytes(data), self._serialisation)
                    yield Delivery(arrival_ns, connection.topic, message)

    def _readers(self) -> Iterator[rosbag1.Reader | rosbag2.Reader]:
        with self._failures_named():
            for path in self._parts():
                with (
                    rosbag1.Reader(path)
                    if self._serialisation == "ros1"
                    else rosbag2.Reader(path) as reader
                ):
                    yield reader

    def _parts(self) -> list[Path]:
        """The bag itself, or its files where the metadata does not name their storage."""
        if self.path.is_dir():
            about = yaml.safe_load((self.path / "metadata.yaml").read_bytes())[
                "rosbag2_bagfile_information"
            ]
            if not about["storage_identifier"]:
                return [self.path / Path(name).name for name in about["relative_file_paths"]]
        return [self.path]

    @contextmanager
    def _failures_named(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # each storage and compression library has its own errors
            cause = " ".join(str(error).split()) or type(error).__name__
            raise RecordingError(
                f"{self.path} is damaged or not a {self.format}: {cause}"
            ) from error


def _topic(connection: Connection) -> Topic:
    type_name = EVENT_LAYOUTS.get(connection.msgtype, connection.msgtype)
    if connection.digest.startswith(_EVENTS_FIRST_DIGEST):
        type_name += " with its events before its size"
    offered = getattr(connection.ext, "offered_qos_profiles", [])  # ROS 1 has none
    reliable = all(qos.reliability != QosReliability.BEST_EFFORT for qos in offered)
    return Topic(
        connection.topic,
        type_name,
        reliable,
        max([qos.depth for qos in offered], default=0) or 1000,
    )


def _beside(events_topic: str, found: dict[str, Topic]) -> dict[str, Topic]:
    """The image topics most likely to be this camera's: nearest by name, raw before compressed."""

    def nearness(topic: Topic) -> tuple[int, bool, bool]:
        alike = map(str.__eq__, events_topic.split("/"), topic.name.split("/"))
        return sum(takewhile(bool, alike)), "image_raw" in topic.name, topic.type == IMAGE

    images = [topic for topic in found.values() if topic.type in IMAGE_TYPES]
    best = max(map(nearness, images), default=None)
    return {topic.name: topic for topic in images if nearness(topic) == best}


def write_bag(path: Path, topics: Sequence[Topic], deliveries: Iterable[Delivery]) -> None:
    """Write a new ROS 2 bag, in the SQLite storage that every distribution plays."""
    with rosbag2.Writer(path, version=8) as writer:
        connections = {}
        for name, type_name, reliable, depth in topics:
            reliability = QosReliability.RELIABLE if reliable else QosReliability.BEST_EFFORT
            qos = _DEFAULT_QOS._replace(depth=depth, reliability=reliability)
            connections[name] = writer.add_connection(
                name, type_name, typestore=typestore(), offered_qos_profiles=[qos]
            )
        for arrival_ns, topic, message in deliveries:
            writer.write(connections[topic], arrival_ns, message.data)
