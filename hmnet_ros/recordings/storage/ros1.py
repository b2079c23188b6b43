"""ROS 1 bags, as specified at https://wiki.ros.org/Bags/Format/2.0."""

from __future__ import annotations

from collections.abc import Iterator
from io import BytesIO
from typing import IO

from rosbags import rosbag1
from rosbags.rosbag1.reader import Header, RecordType
from rosbags.typesys.msg import normalize_msgtype

from hmnet_ros.recordings.recording import BagTopic
from hmnet_ros.recordings.storage.base import IndexedStorage, StoredMessage, stored_topic
from hmnet_ros.recordings.storage.compression import MAX_CHUNK_BYTES, read_up_to, unpack_chunk

_MAGIC = b"#ROSBAG V2.0\n"


class Ros1(IndexedStorage):
    def _reader(self) -> rosbag1.Reader:
        return rosbag1.Reader(self._path)

    def _scan(self) -> Iterator[StoredMessage]:
        topics: dict[int, BagTopic] = {}
        with self._path.open("rb") as file:
            if file.read(len(_MAGIC)) != _MAGIC:
                raise ValueError("it does not start as a bag of version 2.0 does")
            for kind, header, content in _records(file):
                if kind == RecordType.MSGDATA:
                    topic = topics[header.get_uint32("conn")]
                    yield StoredMessage(topic, header.get_time("time"), content)
                elif kind == RecordType.CONNECTION:
                    about = _header(content)
                    type_name = normalize_msgtype(about.get_string("type"))
                    topics[header.get_uint32("conn")] = stored_topic(
                        header.get_string("topic"), type_name, [], about.get_string("md5sum")
                    )


def _records(file: IO[bytes]) -> Iterator[tuple[int, Header, bytes]]:
    """Every complete record, including those within chunks, even in one that is cut short."""
    while fields := read_up_to(file, int.from_bytes(file.read(4), "little")):
        if len(length := file.read(4)) < 4:
            return
        header, size = _header(fields), int.from_bytes(length, "little")
        kind = header.get_uint8("op")
        if kind == RecordType.CHUNK:
            # The recorder fills in a chunk's size only when it closes that chunk.
            packed = read_up_to(file, size or MAX_CHUNK_BYTES)
            yield from _records(BytesIO(unpack_chunk(packed, header.get_string("compression"))))
        elif len(content := read_up_to(file, size)) == size:
            yield kind, header, content


def _header(fields: bytes) -> Header:
    return Header.read(BytesIO(len(fields).to_bytes(4, "little") + fields))
