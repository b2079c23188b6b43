"""MCAP files, as specified at https://mcap.dev/spec."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from io import BytesIO
from typing import IO

from rosbags import rosbag2
from rosbags.rosbag2.metadata import parse_qos

from hmnet_ros.recordings.recording import BagTopic
from hmnet_ros.recordings.storage.base import IndexedStorage, StoredMessage, stored_topic
from hmnet_ros.recordings.storage.compression import read_up_to, unpack_chunk

_MAGIC = b"\x89MCAP0\r\n"
_SCHEMA, _CHANNEL, _MESSAGE, _CHUNK, _DATA_END = 3, 4, 5, 6, 15
_RECORD = struct.Struct("<BQ")
_MESSAGE_HEADER = struct.Struct("<HIQQ")


class Mcap(IndexedStorage):
    def _reader(self) -> rosbag2.Reader:
        return rosbag2.Reader(self._path)

    def _scan(self) -> Iterator[StoredMessage]:
        types: dict[bytes, str] = {}
        topics: dict[int, BagTopic] = {}
        with self._path.open("rb") as file:
            if file.read(len(_MAGIC)) != _MAGIC:
                raise ValueError("it does not start as an MCAP file does")
            for kind, content in _records(file):
                if kind == _MESSAGE:
                    channel, _, arrival_ns, _ = _MESSAGE_HEADER.unpack_from(content)
                    yield StoredMessage(topics[channel], arrival_ns, content[22:])
                elif kind == _SCHEMA:
                    types[content[:2]] = _string(BytesIO(content[2:]))
                elif kind == _CHANNEL:
                    type_name = types.get(content[2:4], "no type")
                    topics[int.from_bytes(content[:2], "little")] = _topic(content[4:], type_name)


def _records(file: IO[bytes]) -> Iterator[tuple[int, bytes]]:
    """Every complete record, including those within chunks, even in one that is cut short."""
    while len(start := file.read(_RECORD.size)) == _RECORD.size:
        kind, size = _RECORD.unpack(start)
        if kind in (0, _DATA_END):  # a power cut can leave zeros where the data was to be
            return
        content = read_up_to(file, size)
        if kind == _CHUNK:
            chunk = BytesIO(content)
            chunk.seek(28)  # past its times, size and checksum
            compression = _string(chunk)
            packed = chunk.read(int.from_bytes(chunk.read(8), "little"))
            yield from _records(BytesIO(unpack_chunk(packed, compression)))
        elif len(content) == size:
            yield kind, content


def _string(fields: IO[bytes]) -> str:
    return fields.read(int.from_bytes(fields.read(4), "little")).decode()


def _topic(channel: bytes, type_name: str) -> BagTopic:
    fields = BytesIO(channel)
    name, _encoding, _metadata_size = _string(fields), _string(fields), fields.read(4)
    metadata = {}
    while key := _string(fields):
        metadata[key] = _string(fields)
    return stored_topic(name, type_name, parse_qos(metadata.get("offered_qos_profiles", "")))
