"""The paper's datasets and protocols, on small files in their layouts."""

import cv2
import h5py
import numpy as np
import pytest
from file_writers import columns, write_dat, write_dsec, write_mvsec
from support import EPOCH, events_of, frames_of, random_events

from hmnet_ros.cli.main import main
from hmnet_ros.events import MS, Events, Frame
from hmnet_ros.inference import Depth, Detections, Perceiver, Segmentation
from hmnet_ros.models.catalogue import DATASETS
from hmnet_ros.training import protocols
from hmnet_ros.training.datasets import find_dataset

MODELS = {"gen1": "det-nano", "dsec": "seg-nano", "mvsec": "depth-nano", "eventscape": "depth-nano"}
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


def scored(path, answer, monkeypatch):
    """The metrics of a model that gives ``answer(t_ns, ms)``, with a reset each second."""
    name, takes = find_dataset(path)
    monkeypatch.setitem(protocols._RESETS_S, name, 9 if name == "gen1" else 1)
    perceiver = Perceiver(MODELS[name], *DATASETS[name].sensor, tuned=False)
    perceiver._result = lambda t_ns, _: answer(t_ns, (t_ns - takes[0].start_ns) // MS)
    (report,) = protocols.score(perceiver, name, takes).values()
    return report


@pytest.mark.parametrize("name", LAYOUTS)
def test_one_command_scores_a_model_and_refuses_another_task(name, tmp_path, capsys):
    command = ["eval", f"--dataset={LAYOUTS[name](tmp_path)}", "--model"]
    assert main([*command, MODELS[name]]) == 0
    metric, value = capsys.readouterr().out.splitlines()[1].split()
    assert metric == {"gen1": "mAP", "dsec": "mIoU"}.get(name, "AbsRel")
    assert np.isfinite(float(value))
    assert main([*command, "seg-nano" if name == "gen1" else "det-nano"]) == 1
    assert f"needs a model for {DATASETS[name].task}" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("found_ms", "expected"),
    [({700: CAR}, 1), ({720: CAR}, 1), ({725: CAR}, 0), ({690: CAR, 710: [0, 0, 50, 50]}, 1),
     ({690: [0, 0, 50, 50], 710: CAR}, 0), ({700: [0, 0, 9, 90], 715: CAR}, 1)],
)  # fmt: skip
def test_gen1_takes_the_one_nearest_result_with_a_large_box(
    found_ms, expected, tmp_path, monkeypatch
):
    def answer(t_ns, ms):
        boxes = np.array(found_ms.get(ms, []), np.float32).reshape(-1, 4)
        return Detections(t_ns, boxes, np.ones(len(boxes)), *np.zeros((2, len(boxes)), int))

    assert scored(gen1(tmp_path), answer, monkeypatch)["mAP"] == pytest.approx(expected)


def test_dsec_counts_labels_in_a_warm_up_as_wrong(tmp_path, monkeypatch):
    def answer(t_ns, ms):
        return Segmentation(t_ns, np.full((440, 640), 5 * (ms in (155, 305, 1205)), np.uint8))

    assert scored(dsec(tmp_path), answer, monkeypatch)["mIoU"] == pytest.approx(3 / 5)


@pytest.mark.parametrize(("name", "errors"), [("mvsec", [1, 2, 2, 0]), ("eventscape", [2, 2, 0])])
def test_a_depth_label_in_a_warm_up_meets_the_result_before(name, errors, tmp_path, monkeypatch):
    def answer(t_ns, ms):
        depth_m = {155: 20, 305: 30, 1205: 10}.get(ms, 99)
        return Depth(t_ns, np.full(DATASETS[name].sensor[::-1], depth_m, np.float32))

    report = scored(LAYOUTS[name](tmp_path), answer, monkeypatch)
    assert report["AbsRel"] == pytest.approx(np.mean(errors))


def test_dsec_is_cut_to_its_labels_and_its_frames_are_rgb(tmp_path):
    items = list(find_dataset(dsec(tmp_path)).takes[0].items(True))
    assert events_of(items).y.max() == 439
    assert [(f.pixels.shape, f.pixels[0, 0].tolist()) for f in frames_of(items)] == [
        ((440, 640, 3), [3, 2, 1])
    ] * 5


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda lines: ["\ufeff", *(f"{line};\r" for line in lines), " "], ""),
        (lambda lines: lines[:-1], "4 times for 5 images"),
        (lambda lines: lines[::-1], "do not rise"),
        (lambda lines: LABELS_MS.astype(str), "lie outside its events"),
    ],
)
def test_label_times_are_read_as_saved_or_refused_with_the_cause(change, cause, tmp_path, capsys):
    folder = dsec(tmp_path)
    (table,) = folder.glob("*/*.txt")
    table.write_text("\n".join(change(table.read_text().split())), "utf-8")
    assert main(["eval", f"--dataset={folder}", "--model=seg-nano"]) == bool(cause)
    assert cause in capsys.readouterr().err
