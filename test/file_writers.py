"""Writes events in the layouts of other programs, and messages in each kind of bag."""

import h5py
import hdf5plugin
import numpy as np
from rosbags import rosbag1, rosbag2
from support import evt3_words

from hmnet_ros.events.messages import typestore
from hmnet_ros.recordings.recording import DRIVER_TOPICS


def columns(events):
    return events.t_ns // 1000, *(column.astype(int) for column in (events.x, events.y, events.p))


def write_evt2(path, events, header="% evt 2.0\n"):
    t, x, y, p = columns(events)
    pairs = [8 << 28 | t >> 6 & 0xFFFFFFF, p << 28 | (t & 63) << 22 | x << 11 | y]
    path.write_bytes(header.encode() + np.column_stack(pairs).astype("<u4").tobytes())


def write_evt21(path, events, header="% format EVT21\n", legacy=False):
    t, x, y, p = columns(events)
    time, vector = (
        (8 << 28 | t >> 6 & 0xFFFFFFF, 0 * t),
        (p << 28 | (t & 63) << 22 | x // 32 * 32 << 11 | y, 1 << x % 32),
    )
    halves = [half for word in (time, vector) for half in (word if legacy else word[::-1])]
    path.write_bytes(header.encode() + np.column_stack(halves).astype("<u4").tobytes())


def write_aedat2(path, events, header="# made by v2e\r\n", size=(64, 48)):
    t, x, y, p = columns(events)
    addresses = size[1] - 1 - y << 22 | size[0] - 1 - x << 12 | p << 11
    records = np.column_stack([addresses, t]).astype(">u4")
    path.write_bytes(f"#!AER-DAT2.0\r\n{header}".encode() + records.tobytes())


def write_text(path, events, line="{s:.6f} {x} {y} {p}\n", header=""):
    rows = zip(*(column.tolist() for column in columns(events)), strict=True)
    lines = (line.format(t=t, s=t / 1e6, x=x, y=y, p=p, on=p > 0) for t, x, y, p in rows)
    path.write_text(header + "".join(lines), "utf-8", newline="")


def write_hdf5(path, **datasets):
    with h5py.File(path, "w") as file:
        file.update(datasets)


def write_evt3(path, events, header="% evt 3.0\n"):
    path.write_bytes(header.encode() + np.array(evt3_words(events), "<u2").tobytes())


def write_dat(path, events, header="% Version 2\n"):
    t, x, y, p = columns(events)
    records = np.column_stack([t, x | y << 14 | p << 28]).astype("<u4")
    path.write_bytes(header.encode() + b"\x0c\x08" + records.tobytes())


def write_dsec(path, events):
    t, *rest = columns(events)
    with h5py.File(path, "w") as file:
        file["t_offset"] = t[0]
        for name, column, kind in zip(
            "txyp", [t - t[0], *rest], ["u4", "u2", "u2", "u1"], strict=True
        ):
            file.create_dataset(f"events/{name}", data=column.astype(kind), **hdf5plugin.Blosc())


def write_mvsec(path, events, frames=(), sides=("left",)):
    t, x, y, p = columns(events)
    with h5py.File(path, "w") as file:
        for side in sides:
            file[f"davis/{side}/events"] = np.column_stack([x, y, t / 1e6, 2 * p - 1])
            if frames:
                file[f"davis/{side}/image_raw"] = [frame.pixels for frame in frames]
                file[f"davis/{side}/image_raw_ts"] = [frame.t_ns / 1e9 for frame in frames]


def write_storage(path, storage, bag_messages, compression=None):
    """``compression`` is a format's name for ROS 1, and else a mode's."""
    ros1 = storage == "ros1"
    plugin = rosbag2.StoragePlugin.MCAP if storage == "mcap" else rosbag2.StoragePlugin.SQLITE3
    writer = (
        rosbag1.Writer(path) if ros1 else rosbag2.Writer(path, version=9, storage_plugin=plugin)
    )
    if compression and ros1:
        writer.set_compression(writer.CompressionFormat[compression])
    elif compression:
        writer.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
    with writer:
        store = typestore("ros1" if ros1 else "cdr")
        connections = {
            t.name: writer.add_connection(t.name, t.type, typestore=store) for t in DRIVER_TOPICS
        }
        for arrival_ns, topic, message in bag_messages:
            data = typestore().cdr_to_ros1(message.data, message.type) if ros1 else message.data
            writer.write(connections[topic], arrival_ns, data)
    return path
