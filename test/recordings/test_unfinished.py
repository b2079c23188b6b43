"""What a killed recorder leaves is read as far as it is whole, named, and left as it is."""

import shutil
import sqlite3
import struct
from contextlib import closing

import numpy as np
import pytest
from aedat_writer import write_aedat4
from file_writers import write_storage
from support import events_of, frames_of, moving_card, random_events, same_items

from hmnet_ros.cli.main import main
from hmnet_ros.errors import RecordingError
from hmnet_ros.recordings import open_recording
from hmnet_ros.recordings.recording import as_bag_messages

EVENTS = random_events(1000, 1600, per_ms=150)
BAG_MESSAGES = list(as_bag_messages([EVENTS], 64, 48))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def cut(path, share):
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])


def share_read(path):
    """How much of the events' start the recording gives, without touching a file."""
    before = contents(path.parent)
    events = events_of(open_recording(path))
    assert same_items([events], [EVENTS[: len(events)]])
    assert contents(path.parent) == before
    return len(events) / len(EVENTS)


@pytest.mark.parametrize("with_metadata", [True, False])
@pytest.mark.parametrize(
    ("storage", "compression", "least"),
    [
        ("sqlite", None, 0.62),
        ("sqlite", "MESSAGE", 0.6),
        ("sqlite", "FILE", 0.4),  # its last block of 128 kB is lost
        ("mcap", None, 0.66),
        ("mcap", "STORAGE", 0.5),
    ],
)
def test_a_cut_ros2_bag_gives_its_start(
    storage, compression, least, with_metadata, tmp_path, caplog
):
    bag = write_storage(tmp_path / "bag", storage, BAG_MESSAGES, compression)
    (file,) = bag.glob("bag.*")
    if not with_metadata:
        (bag / "metadata.yaml").unlink()
    assert share_read(bag) == 1
    cut(file, 0.7)
    assert least < share_read(bag) < 0.75
    assert caplog.text.count(f"{file} ") == 1


@pytest.mark.parametrize(("compression", "least"), [(None, 0.66), ("LZ4", 0.55)])
def test_a_ros1_bag_whose_chunk_was_never_closed_gives_its_start(
    compression, least, tmp_path, caplog
):
    data = bytearray(
        write_storage(tmp_path / "a.bag", "ros1", BAG_MESSAGES, compression).read_bytes()
    )
    chunk = 13 + 4096  # after the version and the padded header
    struct.pack_into("<I", data, chunk + 4 + struct.unpack_from("<I", data, chunk)[0], 0)
    (active := tmp_path / "a.bag.active").write_bytes(data[: int(0.7 * len(data))])
    assert least < share_read(active) < 0.75
    assert "a.bag.active has no index" in caplog.text


def test_a_database_cut_within_any_page_gives_only_whole_messages(tmp_path):
    small = list(as_bag_messages([EVENTS[:9000:10]], 64, 48))  # several to a page
    path = write_storage(tmp_path / "bag", "sqlite", small + BAG_MESSAGES[6:8]) / "bag.db3"
    whole, sound = path.read_bytes(), [d.message for d in small + BAG_MESSAGES[6:8]]
    for size in range(len(whole) - 100, len(whole) - 28_000, -3000):
        path.write_bytes(whole[:size])
        messages = [bag_message.message for bag_message in open_recording(path).messages()]
        assert messages == sound[: len(messages)]


def test_the_messages_in_a_write_ahead_log_are_read(tmp_path, caplog):
    live = write_storage(tmp_path / "live", "sqlite", BAG_MESSAGES[:10])
    with closing(sqlite3.connect(live / "live.db3")) as recorder:
        recorder.execute("PRAGMA journal_mode = WAL")
        rows = [
            (bag_message.arrival_ns, bag_message.message.data) for bag_message in BAG_MESSAGES[10:]
        ]
        recorder.executemany("INSERT INTO messages VALUES (NULL, 1, ?, ?)", rows)
        recorder.commit()
        killed = shutil.copytree(live, tmp_path / "killed")
    assert share_read(killed) == share_read(killed / "live.db3") == 1
    assert "left live.db3-wal" in caplog.text


@pytest.fixture(scope="module")
def parts(tmp_path_factory):
    folder, bag = tmp_path_factory.mktemp("parts"), tmp_path_factory.mktemp("bag")
    for i in range(12):
        part = write_storage(folder / f"bag_{i}", "sqlite", BAG_MESSAGES[5 * i : 5 * i + 5])
        shutil.move(part / f"bag_{i}.db3", bag)
    (bag / "bag_12.db3").touch()
    return bag


@pytest.mark.parametrize("metadata", [None, b"", b"rosbag2_bagfile_information: {vers"])
def test_all_parts_are_read_in_order_without_sound_metadata(metadata, parts, tmp_path, caplog):
    bag = shutil.copytree(parts, tmp_path / "bag")
    if metadata is not None:
        (bag / "metadata.yaml").write_bytes(metadata)
    assert share_read(bag) == 1
    assert "metadata.yaml" in caplog.text
    assert "bag_12.db3 is damaged" in caplog.text

    (bag / "bag_3.db3").rename(bag / "other_3.db3")
    with pytest.raises(RecordingError, match="several bags"):
        open_recording(bag)


@pytest.mark.parametrize("closed", [True, False])
def test_a_cut_aedat4_converts_up_to_the_damage(closed, tmp_path, capsys):
    pairs = [shot[:2] for shot in moving_card(6)]
    write_aedat4(path := tmp_path / "cut.aedat4", pairs, closed)
    assert bool(open_recording(path).damage) != closed
    path.write_bytes(path.read_bytes()[:-1000])
    capsys.readouterr()
    assert main(["convert", str(path), str(tmp_path / "bag")]) == 0
    (line,) = capsys.readouterr().err.splitlines()
    assert "cut.aedat4 has no index" in line
    bag = open_recording(tmp_path / "bag")
    assert np.array_equal(events_of(bag).t_ns, events_of([events for _, events in pairs]).t_ns)
    assert len(frames_of(bag)) == 5


def test_an_aedat4_that_ends_in_zeros_gives_the_packets_before_them(tmp_path):
    pairs = [shot[:2] for shot in moving_card(3)]
    write_aedat4(path := tmp_path / "a.aedat4", pairs, closed=False)
    path.write_bytes(path.read_bytes() + bytes(4096))
    assert same_items(open_recording(path), [item for pair in pairs for item in pair])
