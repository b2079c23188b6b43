"""The bundled detector, on recordings, pictures and drives that it was not trained on."""

import json
import lzma
from collections import Counter
from dataclasses import replace
from functools import cache
from itertools import islice

import numpy as np
import pytest
import torch
from support import events_of, outside, run_all

from hmnet_ros.cli.simulate import SimulationOptions
from hmnet_ros.datasets import find_dataset
from hmnet_ros.datasets.picture_results import results_by_case
from hmnet_ros.evaluation.generated import evaluate
from hmnet_ros.events import MS, SECOND, Events
from hmnet_ros.geometry.boxes import iou
from hmnet_ros.inference import Perceiver
from hmnet_ros.recordings import open_recording
from hmnet_ros.simulation.filming import SimulatedSequence

PARKED_VAN = torch.tensor([143.0, 157, 194, 184])


@cache
def detect(name):
    recording = open_recording(outside(f"recordings/{name}") if isinstance(name, str) else name)
    return run_all(Perceiver("det-nano", recording.width, recording.height), recording)


def ids_on(box, result, min_iou=0.5):
    return result.track_ids[iou(torch.tensor(result.boxes), box).numpy() >= min_iou].tolist()


def road_recall_and_precision(results):
    """At IoU 0.5, by the output nearest each label from 150 ms on."""
    labels = json.loads(outside("recordings/davis346_road.labels.json").read_bytes())["frames"]
    hits = false = cars = 0
    for label in (label for label in labels if label["t_us"] - labels[0]["t_us"] >= 150_000):
        result = min(results, key=lambda result: abs(result.t_ns - label["t_us"] * 1000))
        assert abs(result.t_ns - label["t_us"] * 1000) < 5 * MS
        unmatched = [torch.tensor(car["box"]) for car in label["cars"]]
        cars += len(unmatched)
        for box, class_id in zip(result.boxes, result.class_ids, strict=True):
            overlaps = [float(iou(torch.tensor(box), car)) for car in unmatched]
            x, y = (box[:2] + box[2:]) / 2
            if class_id == 0 and max(overlaps, default=0) >= 0.5:
                hits += 1
                del unmatched[np.argmax(overlaps)]
            elif not any(x1 <= x <= x2 and y1 <= y <= y2 for x1, y1, x2, y2 in label["ignore"]):
                false += 1
    return hits / cars, hits / max(hits + false, 1)


def test_it_finds_the_cars_on_a_real_road():
    recall, precision = road_recall_and_precision(detect("davis346_road.aedat4"))
    print(f"recall {recall:.3f}, precision {precision:.3f}")
    assert min(recall, precision) >= 0.8


def test_each_car_on_the_road_keeps_one_id():
    results, ids = detect("davis346_road.aedat4"), {1: set(), 2: set()}
    for label in json.loads(outside("recordings/davis346_road.labels.json").read_bytes())["frames"][
        4:
    ]:
        result = min(results, key=lambda result: abs(result.t_ns - label["t_us"] * 1000))
        for car in label["cars"]:
            matches = iou(torch.tensor(result.boxes), torch.tensor(car["box"])).numpy() >= 0.5
            ids[car["track"]].update(result.track_ids[matches][:1].tolist())
    assert len(ids[1]) == len(ids[2]) == 1
    assert ids[1] != ids[2]


def test_the_parked_van_has_a_box():
    """Its label is rough, and larger than the van."""
    boxed = [bool(ids_on(PARKED_VAN, result, 0.3)) for result in detect("davis346_road.aedat4")]
    print(f"the van has a box in {np.mean(boxed):.0%} of results")
    assert np.mean(boxed) >= 0.8


def test_cars_that_stop_on_a_real_road_keep_their_boxes(tmp_path):
    packed = outside("faults/still-scene/stops.aedat4.xz").read_bytes()
    (tmp_path / "stops.aedat4").write_bytes(lzma.decompress(packed))
    results = detect(tmp_path / "stops.aedat4")
    last = results[len(results) // 2 :]
    assert len(set.intersection(*({*result.track_ids.tolist()} for result in last))) >= 3


ROBOT_ARM = pytest.mark.xfail(reason="det-nano takes the lab's robot arm for a pedestrian")


@pytest.mark.parametrize(
    "name",
    [
        "davis346_tags_libcaer_cmp",
        "vga_libcaer_rollover",
        pytest.param("davis346_lab.aedat4", marks=ROBOT_ARM),
    ],
)
def test_it_finds_nothing_where_there_is_nothing(name):
    occupied = [len(result.boxes) > 0 for result in detect(name)]
    print(f"{sum(occupied)} of {len(occupied)} results hold a box")
    assert np.mean(occupied) < 0.05


def test_it_seldom_finds_anything_in_pictures_of_other_things():
    dataset = find_dataset(outside("photographs/others.tar"), held_out=True)
    empty = [picture for picture in dataset.pictures if not len(picture.labels.boxes)]
    perceiver, occupied = Perceiver("det-nano", 346, 260), Counter()
    for seed, picture in enumerate(empty):
        for case, result in results_by_case(perceiver, picture.read()[0], seed):
            occupied[case] += len(result.boxes) > 0
    print(f"of {len(empty)} pictures, these hold a box: {dict(occupied)}")
    assert occupied.total() < 0.08 * 3 * len(empty)


def test_it_finds_real_people_from_events_alone():
    """Each PEDRo sample of 40 ms plays back and forth, and the result at 280 ms is scored."""
    perceiver, hits, people, found = Perceiver("det-nano", 346, 260), 0, 0, 0
    for path in sorted(outside("recordings/pedro").glob("*.npy")):
        e = events_of(open_recording(path, sensor=(346, 260)))
        t_ns = np.minimum(e.t_ns - e.t_ns[0], 40 * MS - 1)
        passes = Events(t_ns, e.x, e.y, e.p), Events(40 * MS - 1 - t_ns, e.x, e.y, 1 - e.p)[::-1]
        perceiver.reset(0)
        items = (replace(passes[i % 2], t_ns=passes[i % 2].t_ns + i * 40 * MS) for i in range(7))
        result = run_all(perceiver, items)[-1]
        centres, sizes = np.split(np.loadtxt(path.with_suffix(".txt"), ndmin=2)[:, 1:], 2, 1)
        true = np.hstack([centres - sizes / 2, centres + sizes / 2]) * ([346, 260] * 2)
        ours = torch.tensor(result.boxes[result.class_ids == 1])
        overlaps = iou(ours[:, None], torch.tensor(true)).numpy()
        hits += len({row.argmax() for row in overlaps if row.max() >= 0.3})
        people, found = people + len(true), found + len(result.boxes)
    print(f"{hits} of {people} people, in {found} boxes")
    assert hits >= max(3, 0.6 * found)


def test_it_finds_both_classes_on_generated_drives():
    perceiver = Perceiver("det-nano", 346, 260, score_threshold=0.01)
    reports = evaluate(perceiver, islice(SimulationOptions(duration=0.3, lens=0).sequences(), 15))
    for mode, floor in (("with frames", 0.6), ("without frames", 0.5)):
        assert min(reports[mode]["AP50 car"], reports[mode]["AP50 pedestrian"]) >= floor
    assert reports["with dark frames"]["mAP"] > reports["without frames"]["mAP"] - 0.07


class Stopping:
    """A scene whose time stands still from ``stop_s`` on."""

    def __init__(self, scene, stop_s):
        self.class_ids, self._stop_s, self._render = scene.class_ids, stop_s, cache(scene.render)

    def render(self, t):
        return self._render(min(t, self._stop_s))


def car_ahead(drive, t):
    """The box of a whole, near car in the middle of the view, or None."""
    view = drive.scene.render(t)
    widths, middles = view.boxes[:, 2] - view.boxes[:, 0], view.boxes[:, ::2].mean(1)
    ahead = (drive.scene.class_ids == 0) & (view.visible > 0.95) & (abs(middles - 173) < 50)
    return next(map(torch.tensor, view.boxes[ahead & (widths > 45) & (widths < 150)]), None)


def test_a_car_keeps_its_box_and_id_while_we_stand_behind_it_for_10_s():
    drive = next(
        d for d in SimulationOptions(duration=0.4).sequences() if car_ahead(d, 0.4) is not None
    )
    box, perceiver = car_ahead(drive, 0.4), Perceiver("det-nano", 346, 260)
    moments = SimulatedSequence(Stopping(drive.scene, 0.4), drive.seed, 10.4).steps()
    results = run_all(perceiver, (x for m in moments for x in (m.events, m.frame) if x is not None))
    ids = [ids_on(box, result) for result in results if result.t_ns >= 0.4 * SECOND]
    assert len(ids) >= 2000
    assert len(set.intersection(*map(set, ids))) == 1
