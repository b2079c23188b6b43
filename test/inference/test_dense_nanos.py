"""The bundled model's labels and depth, on data that it was not trained on."""

from itertools import islice

import numpy as np
import pytest
from support import outside, run_all

from hmnet_ros.cli.simulate import SimulationOptions
from hmnet_ros.evaluation.generated import evaluate
from hmnet_ros.events import Frame
from hmnet_ros.inference import Perceiver
from hmnet_ros.recordings import open_recording


@pytest.mark.parametrize("lens", [0.5, 1.5])
def test_it_segments_generated_drives_and_gives_metres_through_any_lens(lens):
    perceiver = Perceiver("nano", 346, 260, tasks="segmentation,depth")
    drives = islice(SimulationOptions(duration=0.2, lens=lens).sequences(), 5)
    report = evaluate(perceiver, drives)["with frames"]
    assert min(report["IoU road"], report["IoU car"], report["IoU building"]) > 0.7
    assert report["AbsRel"] < 0.3  # ignoring the lens would give about 0.5


def test_the_cars_on_a_real_road_are_labelled_as_cars():
    recording = open_recording(outside("recordings/davis346_road.aedat4"))
    perceiver = Perceiver("nano", 346, 260, tasks="detection,segmentation", output_rate=5)
    results, car = (
        run_all(perceiver, recording),
        perceiver.specs["segmentation"].classes.index("car"),
    )
    shares = [
        np.mean(labels.labels[y1:y2, x1:x2] == car)
        for found, labels in zip(results[::2], results[1::2], strict=True)
        for x1, y1, x2, y2 in found.boxes.round().astype(int)
    ]
    assert np.median(shares) > 0.5


@pytest.mark.parametrize("sensor", [(346, 260), (61, 45)])
def test_seg_nanos_tuned_path_equals_the_plain_one_also_after_frames_stop(sensor, drive):
    items = list(open_recording(drive))[:80]
    items = [item for i, item in enumerate(items) if i < 40 or not isinstance(item, Frame)]
    tuned, plain = (
        run_all(Perceiver("seg-nano", *sensor, device="cpu", tuned=tuned, threads=2), items)
        for tuned in (True, False)
    )
    assert len(plain) > 40
    assert all(np.mean(a.labels == b.labels) > 0.999 for a, b in zip(tuned, plain, strict=True))
