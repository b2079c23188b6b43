"""Writes events in the layouts of Prophesee, DSEC and MVSEC."""

import h5py
import hdf5plugin
import numpy as np
from support import evt3_words


def columns(events):
    return events.t_ns // 1000, *(column.astype(int) for column in (events.x, events.y, events.p))


def write_evt2(path, events, header="% evt 2.0\n"):
    t, x, y, p = columns(events)
    pairs = [8 << 28 | t >> 6 & 0xFFFFFFF, p << 28 | (t & 63) << 22 | x << 11 | y]
    path.write_bytes(header.encode() + np.column_stack(pairs).astype("<u4").tobytes())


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
