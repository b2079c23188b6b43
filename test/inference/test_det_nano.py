"""The bundled detector, on recordings and drives that it was not trained on."""

import json
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
import torch
from support import events_of, outside, run_all

from hmnet_ros.cli.simulate import DriveOptions
from hmnet_ros.events import MS, Events
from hmnet_ros.inference import Perceiver
from hmnet_ros.recordings import open_recording
from hmnet_ros.training.detection_loss import iou
from hmnet_ros.training.evaluation import evaluate


def detect(name, model="det-nano", **keywords):
    recording = open_recording(outside(f"recordings/{name}"), **keywords)
    return run_all(Perceiver(model, recording.width, recording.height), recording)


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


@pytest.mark.parametrize(
    "name", ["davis346_lab.aedat4", "davis346_tags_libcaer_cmp", "vga_libcaer_rollover"]
)
def test_it_finds_nothing_where_there_is_nothing(name):
    occupied = [len(result.boxes) > 0 for result in detect(name)]
    print(f"{sum(occupied)} of {len(occupied)} results hold a box")
    assert np.mean(occupied) < 0.05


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
    assert hits >= max(people, found) / 2


def test_it_finds_both_classes_on_generated_drives():
    perceiver = Perceiver("det-nano", 346, 260, score_threshold=0.01)
    reports = evaluate(perceiver, islice(DriveOptions(duration=0.3, lens=0).drives(), 30))
    for mode, least in (("with frames", 0.6), ("without frames", 0.5)):
        assert min(reports[mode]["AP50 car"], reports[mode]["AP50 pedestrian"]) >= least
