"""Small datasets of 1.25 s, in the layouts of the paper's four."""

import cv2
import h5py
import numpy as np
from file_writers import columns, write_dat, write_dsec, write_mvsec
from support import EPOCH, random_events

from hmnet_ros.events import MS, Events, Frame

LABELS_MS = np.array([50, 152, 300, 1050, 1200])
CAR = [100, 100, 160, 140]


def stream(size, start_ns=0):
    e = random_events(0, 1250, per_ms=4, size=size)
    return Events(e.t_ns + start_ns, e.x, e.y, e.p)


def write_images(folder, images):
    folder.mkdir(parents=True)
    for i, image in enumerate(images):
        cv2.imwrite(str(folder / f"{i:06}.png"), image)


def gen1(root, rows=((400, *CAR), (700, *CAR), (700, 0, 0, 9, 90), (900, 0, 0, 20, 20))):
    write_dat(root / "a_td.dat", stream((304, 240)))
    fields = [("ts", "u8"), *((name, "f4") for name in "xywh"), ("class_id", "u1")]
    labels = [(ms * 1000, x, y, right - x, bottom - y, 0) for ms, x, y, right, bottom in rows]
    np.save(root / "a_bbox.npy", np.array(labels, fields))
    return root


def dsec(root):
    name, start_ns = "zurich_city_13_a", 50_000_000 * MS
    labels, images = root / "test" / name, root / "test_images" / name / "images"
    (events := root / "test_events" / name / "events/left").mkdir(parents=True)
    write_dsec(events / "events.h5", stream((640, 480), start_ns))
    write_images(labels / "11classes", [np.full((440, 640), 5, np.uint8)] * 5)
    write_images(images / "left/rectified", [np.full((108, 144, 3), (1, 2, 3), np.uint8)] * 5)
    for path in labels / f"{name}_semantic_timestamps.txt", images / "timestamps.txt":
        np.savetxt(path, start_ns // 1000 + LABELS_MS * 1000, "%d")
    return root / "test"


def mvsec(root):
    frames = [Frame(EPOCH + ms * MS, np.zeros((260, 346), np.uint8)) for ms in LABELS_MS.tolist()]
    write_mvsec(root / "day1_data.hdf5", stream((346, 260), EPOCH), frames, ("left", "right"))
    depth_m = np.full((5, 260, 346), 10, np.float32)
    depth_m[:, :9], depth_m[:, -9:] = np.nan, 81
    with h5py.File(root / "day1_gt.hdf5", "w") as file:
        file["davis/left/depth_image_raw"] = depth_m
        file["davis/left/depth_image_raw_ts"] = EPOCH / 1e9 + LABELS_MS / 1000
    return root / "day1_data.hdf5"


def eventscape(root):
    sequence, events = root / "Town05/sequence_0", stream((512, 256))
    write_images(sequence / "rgb/data", [np.zeros((256, 512, 3), np.uint8)] * 5)
    for kind in "events", "depth":
        (sequence / kind / "data").mkdir(parents=True)
    for i in range(5):
        arrays = dict(zip("txyp", columns(events[1000 * i : 1000 * i + 1000]), strict=True))
        np.savez(sequence / f"events/data/05_000_{i:04}_events.npz", **arrays)
        np.save(sequence / f"depth/data/05_000_{i:04}_depth.npy", np.full((256, 512), 10.0))
    for kind in "rgb", "depth":
        np.savetxt(sequence / kind / "data/timestamps.txt", list(enumerate(LABELS_MS / 1000)))
    return root


LAYOUTS = {"gen1": gen1, "dsec": dsec, "mvsec": mvsec, "eventscape": eventscape}
