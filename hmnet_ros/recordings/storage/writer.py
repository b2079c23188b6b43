"""Writes ROS 2 bags, without ROS."""

from __future__ import annotations

import os
import sqlite3
import sys
from collections.abc import Iterable
from contextlib import AbstractContextManager
from pathlib import Path

from rosbags import rosbag2
from rosbags.interfaces import (
    Connection,
    Nodetype,
    Qos,
    QosDurability,
    QosHistory,
    QosLiveliness,
    QosReliability,
    QosTime,
)
from rosbags.rosbag2.storage_sqlite3 import Sqlite3Writer
from rosbags.typesys import get_types_from_msg

from hmnet_ros.common.formats import STORAGES
from hmnet_ros.errors import HmnetError, reraise
from hmnet_ros.events.jumps import steps_back
from hmnet_ros.events.messages import typestore
from hmnet_ros.recordings.recording import BagMessage, BagTopic
from hmnet_ros.recordings.storage.sqlite import quoted

_FOREVER = QosTime(9223372036, 854775807)


class BagWriter:
    """Writes a new bag's folder, message by message. It is whole once it is closed.

    Bags are read in order of arrival time. So that the messages keep their order, the stored times
    always rise, and after a jump back in time they go on from where they were.

    Args:
        path: The folder to create.
        topics: The topics that are known from the start.
        storage: One of ``STORAGES``.

    Raises:
        HmnetError: If the folder exists or cannot be written, or a type is not installed.
    """

    def __init__(
        self, path: Path, topics: Iterable[BagTopic] = (), storage: str = STORAGES[0]
    ) -> None:
        self._path = path
        self._connections: dict[str, Connection] = {}
        self._previous_ns = self._offset_ns = self._stored_ns = 0
        with self._failures_named():
            plugin = rosbag2.StoragePlugin[storage.upper()]
            self._writer = _Writer(path, version=8, storage_plugin=plugin)
            self._writer.open()
        for topic in topics:
            self.add_topic(topic)

    def __enter__(self) -> BagWriter:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def add_topic(self, topic: BagTopic, latched: bool = False) -> None:
        """Declare a topic, unless it is known. A latched one is replayed as transient local."""
        if topic.name in self._connections:
            return
        qos = Qos(
            history=QosHistory.KEEP_LAST,
            depth=topic.depth,
            reliability=QosReliability.RELIABLE if topic.reliable else QosReliability.BEST_EFFORT,
            durability=QosDurability.TRANSIENT_LOCAL if latched else QosDurability.VOLATILE,
            deadline=_FOREVER,
            lifespan=_FOREVER,
            liveliness=QosLiveliness.AUTOMATIC,
            liveliness_lease_duration=_FOREVER,
            avoid_ros_namespace_conventions=False,
        )
        _define(topic.type)
        with self._failures_named():
            self._connections[topic.name] = self._writer.add_connection(
                topic.name, topic.type, typestore=typestore(), offered_qos_profiles=[qos]
            )

    def write(self, bag_message: BagMessage) -> None:
        """Add a message in CDR. A topic that was not declared is taken to be reliable."""
        arrival_ns, topic, message = bag_message
        self.add_topic(BagTopic(topic, message.type, True, 10))
        if steps_back(arrival_ns, self._previous_ns):
            self._offset_ns += self._previous_ns - arrival_ns
        self._previous_ns = arrival_ns
        self._stored_ns = max(arrival_ns + self._offset_ns, self._stored_ns + 1)
        with self._failures_named():
            self._writer.write(self._connections[topic], self._stored_ns, message.data)

    def close(self) -> None:
        if self._writer.storage is not None:
            with self._failures_named():
                self._writer.close()

    def _failures_named(self) -> AbstractContextManager[None]:
        text = f"cannot write the bag {self._path.name}, so free some space or name another output"
        return reraise(HmnetError, text, sqlite3.Error, OSError, rosbag2.WriterError)


def write_bag(
    path: Path,
    topics: Iterable[BagTopic],
    bag_messages: Iterable[BagMessage],
    storage: str = STORAGES[0],
) -> None:
    with BagWriter(path, topics, storage) as writer:
        for bag_message in bag_messages:
            writer.write(bag_message)


def _define(type_name: str) -> None:
    """Add a type and those of its fields to the typestore, from the installed ``.msg`` files."""
    if type_name in typestore().types:
        return
    prefixes = filter(None, [*os.getenv("AMENT_PREFIX_PATH", "").split(os.pathsep), sys.prefix])
    files = (Path(prefix, "share", f"{type_name}.msg") for prefix in prefixes)
    if (file := next(filter(Path.is_file, files), None)) is None:
        raise HmnetError(f"cannot store {type_name} in a bag: install its package, and source it")
    types = get_types_from_msg(file.read_text("utf-8"), type_name)
    for _, field in types[type_name][1]:
        kind, detail = field[1][0] if field[0] in (Nodetype.ARRAY, Nodetype.SEQUENCE) else field
        if kind == Nodetype.NAME:
            _define(str(detail))
    typestore().register(types)


class _QuotingWriter(Sqlite3Writer):
    """rosbags puts the path into a URI without quoting it."""

    def __init__(self, path: Path, compression: rosbag2.CompressionMode) -> None:
        super().__init__(Path(quoted(path)), compression)
        self.path = path / f"{path.name}.db3"


class _Writer(rosbag2.Writer):
    STORAGE_PLUGINS = {  # noqa: RUF012
        **rosbag2.Writer.STORAGE_PLUGINS,
        rosbag2.StoragePlugin.SQLITE3: _QuotingWriter,
    }
