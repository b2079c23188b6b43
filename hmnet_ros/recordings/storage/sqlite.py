"""The SQLite files of ROS 2 bags.

rosbags puts a path into a URI without quoting it, and passes over a database's log. So they are
read here.
"""

from __future__ import annotations

import os
import shutil
import sqlite3
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote

from rosbags.rosbag2.metadata import parse_qos

from hmnet_ros.recordings.recording import BagTopic
from hmnet_ros.recordings.storage.base import Storage, StoredMessage, stored_topic


class Sqlite(Storage):
    """``scratch`` makes a folder that lasts as long as the bag is open."""

    def __init__(self, path: Path, scratch: Callable[[], Path]) -> None:
        logs = [path.with_name(path.name + ending) for ending in ("-wal", "-journal")]
        logs = [log for log in logs if log.exists() and log.stat().st_size]
        if logs:  # SQLite merges a log by writing to the database, so it gets a copy of both
            self.damage = f"was not closed by its recorder, which left {logs[0].name}"
            folder = scratch()
            for file in (path, *logs):
                shutil.copyfile(file, folder / file.name)
            path = folder / path.name
            with closing(sqlite3.connect(path)) as database:
                database.execute("PRAGMA journal_mode = DELETE")
        with path.open("rb") as header:
            start = header.read(32)
        page_size, pages = (int.from_bytes(start[a:b], "big") for a, b in ((16, 18), (28, 32)))
        page_size, size = 1 << 16 if page_size == 1 else page_size, path.stat().st_size
        self._cut = start.startswith(b"SQLite format 3") and size < pages * page_size
        if self._cut:
            self.damage = "is cut short"
            if size % page_size:  # SQLite would fill the last page with zeros, and read those
                path = shutil.copyfile(path, scratch() / path.name)
                os.truncate(path, size - size % page_size)
        self._path = path

    def topics(self) -> Iterator[BagTopic]:
        with self._open() as (database, topics):
            for (topic_id,) in self._rows(database, "topic_id", "1", "id"):
                if topic_id in topics:
                    yield topics.pop(topic_id)
                if not topics:
                    return

    def messages(self, topics: Collection[str]) -> Iterator[StoredMessage]:
        with self._open() as (database, known):
            ids = ", ".join(f"{number:d}" for number in known if known[number].name in topics)
            columns, wanted = "topic_id, timestamp, data", f"topic_id IN ({ids})"
            for topic_id, arrival_ns, data in self._rows(database, columns, wanted, "timestamp"):
                yield StoredMessage(known[topic_id], arrival_ns, data)

    def duration_ns(self) -> int:
        with self._open() as (database, _):
            first_ns, last_ns = (
                database.execute(f"SELECT {end}(timestamp) FROM messages").fetchone()[0] or 0
                for end in ("MIN", "MAX")
            )
        return int(last_ns - first_ns)

    def _rows(
        self, database: sqlite3.Connection, columns: str, condition: str, order: str
    ) -> Iterator[Any]:
        if not self._cut:
            query = f"SELECT {columns} FROM messages WHERE {condition} ORDER BY {order}"
            yield from database.execute(query)
            return
        # The index may be lost. Rows come singly, as a cursor fails one row ahead of the damage.
        query = f"SELECT id, {columns} FROM messages WHERE id > ? AND {condition} ORDER BY id"
        last_id = -1
        while row := database.execute(f"{query} LIMIT 1", (last_id,)).fetchone():
            if row[0] <= last_id:
                raise ValueError("its rows are out of order")
            last_id = row[0]
            yield row[1:]

    @contextmanager
    def _open(self) -> Iterator[tuple[sqlite3.Connection, dict[int, BagTopic]]]:
        uri = f"file:{quoted(self._path)}?mode=ro&immutable=1"
        with closing(sqlite3.connect(uri, uri=True, check_same_thread=False)) as database:
            database.execute("PRAGMA writable_schema = ON")  # or a cut file is refused outright
            cursor, topics = database.execute("SELECT * FROM topics"), {}
            for values in cursor:
                row = dict(zip((column[0] for column in cursor.description), values, strict=True))
                offered = parse_qos(row.get("offered_qos_profiles", ""))
                topics[row["id"]] = stored_topic(row["name"], row["type"], offered)
            yield database, topics


def quoted(path: Path) -> str:
    return quote(os.fsencode(path.resolve()))
