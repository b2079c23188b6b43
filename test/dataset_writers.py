"""Small datasets in each layout that the project reads. The HMNet paper's four last 1.25 s."""

import json
import shutil
from functools import cache

import cv2
import h5py
import numpy as np
from aedat_writer import write_aedat4
from file_writers import columns, write_dat, write_dsec, write_mvsec
from support import EPOCH, moving_card, random_events

from hmnet_ros.cli.main import main
from hmnet_ros.events import MS, Events, Frame
from hmnet_ros.simulation.world.scene import SURFACES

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

TRACKING_LAYOUTS = {
    "COESOT": ("card_aps", "card.aedat4", "groundtruth.txt", 0),
    "VisEvent": ("vis_imgs", "dvSave.aedat4", "groundtruth.txt", 0),
    "FE108": ("img", "events.aedat4", "groundtruth_rect.txt", 2),
}


def tracking_dataset(root, layout="COESOT"):
    """The folder of a dataset with one video, and that video's frames, events and boxes."""
    images, recording, labels, first = TRACKING_LAYOUTS[layout]
    folder, samples = root / "test/card", moving_card(12)
    (folder / images).mkdir(parents=True)
    write_aedat4(folder / recording, [sample[:2] for sample in samples])
    for i, (frame, _, _) in enumerate(samples[first:]):
        cv2.imwrite(str(folder / images / f"frame{i:04d}.png"), frame.pixels)
    boxes = [[*box[:2], *(box[2:] - box[:2])] for _, _, box in samples[first:]]
    np.savetxt(folder / labels, boxes, "%g", ",")
    (root / "pair.txt").write_text(f"other 7\ncard {first}\n")
    return root / "test", samples[first:]


def white_cards(root):
    """A COCO folder of white cards on black. The last picture is for validation."""
    folder, images, boxes = root / "cards", [], []
    (folder / "images").mkdir(parents=True)
    for i in range(4):
        pixels, (x, y, w, h) = np.zeros((200, 300), np.uint8), (30 + 40 * i, 50, 60 + 5 * i, 70)
        pixels[y : y + h, x : x + w] = 255
        cv2.imwrite(str(folder / f"images/{i}.png"), pixels)
        split = "val" if i == 3 else "train"
        images.append(
            {"id": i, "file_name": f"{i}.png", "width": 300, "height": 200, "split": split}
        )
        boxes.append({"id": i, "image_id": i, "category_id": 7, "bbox": [x, y, w, h]})
    categories = [{"id": 7, "name": "Card"}, {"id": 9, "name": "dog"}]
    coco = {"images": images, "annotations": boxes, "categories": categories}
    (folder / "annotations.json").write_text(json.dumps(coco))
    return folder


@cache
def label_recording(bag):
    """The folder of labels that det-nano gives a bag. It is made once and must not be changed."""
    folder = bag.parent / "labels"
    assert main(["label", str(bag), str(folder), "--teacher=det-nano"]) == 0
    return folder


def score_table(text):
    """The names of the columns that ``hmnet eval`` printed, and each metric's figures or None."""
    header, *rows = (
        [line[i : i + 20].strip() for i in range(0, len(line), 20)] for line in text.splitlines()
    )
    return header[1:], {row[0]: [None if x == "-" else float(x) for x in row[1:]] for row in rows}


def edit_annotations(folder, change, encoding="utf-8"):
    """Let a function change a folder's COCO file, and save it as a Windows program would."""
    coco = json.loads((folder / "annotations.json").read_bytes())
    change(coco)
    text = json.dumps(coco, indent=2).replace("\n", "\r\n")
    (folder / "annotations.json").write_bytes(text.encode(encoding))
    return folder


def edited_copy(folder, change, encoding="utf-8"):
    """An edited copy beside the folder, where its relative path to the recording still holds."""
    copy = shutil.copytree(folder, folder.with_name("edited"), dirs_exist_ok=True)
    return edit_annotations(copy, change, encoding)


def pictures_with_maps(folder):
    """A white square car of 2 m, on a road, with its mask and its depth."""
    car = np.zeros((120, 160), bool)
    car[50:70, 70:90] = True
    for name, inside, outside in (("a", 255, 40), ("mask", 8, 5)):
        cv2.imwrite(str(folder / f"{name}.png"), np.where(car, inside, outside).astype(np.uint8))
    cv2.imwrite(str(folder / "depth.png"), 256 * np.where(car, 10, 30).astype(np.uint16))
    image = {"id": 1, "file_name": "a.png", "width": 160, "height": 120, "focal_px": 100}
    coco = {"categories": [], "annotations": [], "mask_classes": SURFACES}
    coco["images"] = [image | {"mask": "mask.png", "depth": "depth.png"}]
    (folder / "annotations.json").write_text(json.dumps(coco))
    return folder
