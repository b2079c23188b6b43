"""The interface of one file of a bag."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from rosbags.interfaces import Connection, Qos, QosReliability

from hmnet_ros.events.messages import EVENT_LAYOUTS
from hmnet_ros.recordings.recording import BagTopic

_EVENTS_FIRST_DIGEST = "732c9cc0"
"""The MD5 prefix of a rare ROS 1 variant of EventArray, which must not be read as the usual one."""


class StoredMessage(NamedTuple):
    topic: BagTopic
    arrival_ns: int
    data: bytes


class Storage(ABC):
    """One file. Its methods yield all that is intact, and then raise where they meet damage."""

    damage = ""
    """What was seen to be wrong on opening it."""

    @abstractmethod
    def topics(self) -> Iterator[BagTopic]:
        """The topics that have a message. A topic may be yielded more than once."""

    @abstractmethod
    def messages(self, topics: Collection[str]) -> Iterator[StoredMessage]:
        """The messages on these topics, in order of arrival."""

    @abstractmethod
    def duration_ns(self) -> int:
        """From its first message to its last. It raises if the file has no index."""


class IndexedStorage(Storage):
    """A file that ends in an index, which rosbags needs. Without one, it is read from its start."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._topics: list[BagTopic] | None = None
        try:
            with self._reader() as reader:
                self._topics = [topic_of(c) for c in reader.connections if c.msgcount]
        except Exception:  # an index can be missing or wrong in any way
            self.damage = "has no index, as its recorder did not finish or it was cut short"

    @abstractmethod
    def _reader(self) -> Any: ...

    @abstractmethod
    def _scan(self) -> Iterator[StoredMessage]:
        """Every whole message, in the file's own order."""

    def topics(self) -> Iterator[BagTopic]:
        if self._topics is None:
            return (message.topic for message in self._scan())
        return iter(self._topics)

    def duration_ns(self) -> int:
        with self._reader() as reader:
            return int(reader.duration)

    def messages(self, topics: Collection[str]) -> Iterator[StoredMessage]:
        if self._topics is None:
            yield from (message for message in self._scan() if message.topic.name in topics)
            return
        with self._reader() as reader:
            wanted = [c for c in reader.connections if c.topic in topics]
            by_id = {connection.id: topic_of(connection) for connection in wanted}
            for connection, arrival_ns, data in reader.messages(wanted) if wanted else ():
                yield StoredMessage(by_id[connection.id], arrival_ns, bytes(data))


def topic_of(connection: Connection) -> BagTopic:
    offered = getattr(connection.ext, "offered_qos_profiles", [])  # ROS 1 has none
    return stored_topic(connection.topic, connection.msgtype, offered, connection.digest)


def stored_topic(name: str, type_name: str, offered: Sequence[Qos], digest: str = "") -> BagTopic:
    type_name = EVENT_LAYOUTS.get(type_name, type_name)
    if digest.startswith(_EVENTS_FIRST_DIGEST):
        type_name += " with its events before its size"
    reliable = all(qos.reliability != QosReliability.BEST_EFFORT for qos in offered)
    return BagTopic(
        name, type_name, reliable, max([qos.depth for qos in offered], default=0) or 1000
    )
