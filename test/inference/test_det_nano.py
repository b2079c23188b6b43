"""The bundled detector, on recordings and drives that it was not trained on."""

import json
from itertools import islice

import numpy as np
import pytest
import torch
from support import outside, run_all

from hmnet_ros.cli.simulate import DriveOptions
from hmnet_ros.events import MS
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


def test_it_finds_both_classes_on_generated_drives():
    perceiver = Perceiver("det-nano", 346, 260, score_threshold=0.01)
    reports = evaluate(perceiver, islice(DriveOptions(duration=0.3, lens=0).drives(), 30))
    for mode, least in (("with frames", 0.6), ("without frames", 0.5)):
        assert min(reports[mode]["AP50 car"], reports[mode]["AP50 pedestrian"]) >= least
