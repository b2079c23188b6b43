"""One set of memories with a head for each task, and depth's need for the focal length."""

from collections import Counter
from dataclasses import replace

import cv2
import numpy as np
import pytest
from support import random_events, run_all

from hmnet_ros.common.options import ModelOptions
from hmnet_ros.errors import ModelError, SettingError
from hmnet_ros.events import MS, Frame
from hmnet_ros.inference import Perceiver
from hmnet_ros.inference.backends.onnx_session import Session
from hmnet_ros.inference.factory import create_engine
from hmnet_ros.inference.maps import MapDecoder
from hmnet_ros.models.zoo import read_specs

SENSOR = 64, 48
RATES = {"detection": None, "segmentation": 20, "depth": 7}


@pytest.fixture(scope="module")
def items():
    pixels = np.random.default_rng(0).integers(256, size=(10, *SENSOR[::-1]), dtype=np.uint8)
    return [*(Frame(40 * i * MS, frame) for i, frame in enumerate(pixels)), random_events(0, 400)]


@pytest.fixture(scope="module")
def prepared():
    return Perceiver("nano", *SENSOR, score_threshold=0.001, threads=2)


@pytest.fixture
def perceiver(prepared):
    prepared.reset()
    prepared.set_tasks(RATES)
    for task, rate in RATES.items():
        prepared.configure(task=task, output_rate=rate, focal_px=50)
    return prepared


def fields(results, task):
    return [vars(result) for result in results if result.task == task]


@pytest.mark.parametrize(
    ("task", "model", "count"),
    [("detection", "det-nano", 59), ("segmentation", "seg-nano", 6), ("depth", "depth-nano", 3)],
)
def test_each_head_gives_at_its_own_rate_what_it_gives_alone(perceiver, items, task, model, count):
    alone = Perceiver(model, *SENSOR, focal_px=50, output_rate=RATES[task], score_threshold=0.001)
    expected = fields(run_all(alone, items), task)
    assert len(expected) == count
    np.testing.assert_equal(fields(run_all(perceiver, items), task), expected)


def test_a_paused_head_resumes_with_the_results_that_it_would_have_given(perceiver, items):
    perceiver.configure(task="depth", output_rate=None)
    expected = fields(run_all(perceiver, items), "depth")
    perceiver.reset()
    *frames, events = items
    perceiver.set_tasks(["detection"])
    early = [result for item in (*frames, events[:5000]) for result in perceiver.feed(item)]
    assert {result.task for result in early} == {"detection"}
    perceiver.set_tasks(["depth"])
    late = [vars(result) for result in run_all(perceiver, [events[5000:]])]
    np.testing.assert_equal(late, expected[len(early) :])


def test_a_decoder_runs_only_for_snapshots_that_its_head_reads(perceiver, items, monkeypatch):
    calls, run = Counter(), Session.__call__
    monkeypatch.setattr(Session, "__call__", lambda s, x: calls.update([s.name]) or run(s, x))
    perceiver.set_tasks(["detection", "depth"])
    perceiver.configure(task="depth", output_rate=1)
    run_all(perceiver, items)
    assert (calls["heads.depth"], calls["heads.segmentation"]) == (1, 0)
    assert calls["details.segmentation"] == 0 < calls["details.depth"] <= 3
    assert calls["details.detection"] >= 8


def test_boxes_are_delivered_before_a_map_is_worked_out(perceiver, items):
    perceiver.submit(items[-1])
    before, seen = perceiver.counters.outputs, []
    steps = perceiver.steps(lambda r: seen.append((r.task, perceiver.counters.outputs - before)))
    assert len(next(results for results in steps if results)) == 3
    assert seen == [("detection", 1), ("segmentation", 2), ("depth", 3)]


@pytest.mark.parametrize(("sensor", "scale"), [((61, 45), 1), ((180, 140), 3)])
def test_labels_are_the_largest_of_the_resized_logits(sensor, scale):
    raw = cv2.resize(np.random.default_rng(0).normal(size=(4, 5, 11)).astype("f"), (16, 12))
    logits = cv2.resize(raw, (64 * scale, 48 * scale))[: sensor[1], : sensor[0]]
    decode = MapDecoder(read_specs("nano")["segmentation"], (6, 8), sensor, scale)
    labels = decode(0, raw.transpose(2, 0, 1)).labels
    chosen = np.take_along_axis(logits, labels[..., None], 2)[..., 0]
    np.testing.assert_allclose(chosen, logits.max(2), atol=1e-5)


def test_without_a_focal_length_depth_is_only_relative(perceiver, items):
    known = fields(run_all(perceiver, items), "depth")[-1]
    assert not perceiver.needs_focal_length
    perceiver.reset()
    perceiver.configure(focal_px=None)
    unknown = fields(run_all(perceiver, items), "depth")[-1]
    assert perceiver.needs_focal_length
    assert unknown["depth_m"] is None
    np.testing.assert_equal(unknown["relative"], known["relative"])


@pytest.mark.parametrize(
    ("lens", "focal_px", "scale", "depth_m"),
    [(0.5, 50, 1, 20), (0.5, 150, 1, 60), (0.5, 150, 3, 20), (0, 150, 1, 20), (0, None, 1, 20)],
)
def test_depth_goes_with_the_focal_length_in_the_models_pixels(lens, focal_px, scale, depth_m):
    spec = replace(read_specs("nano")["depth"], lens=lens, sensor=(100, 75), depth_range_m=(5, 80))
    depth = MapDecoder(spec, (6, 8), SENSOR, scale)(0, np.zeros((1, 12, 16), "f"), focal_px)
    np.testing.assert_allclose(depth.depth_m, np.full(SENSOR[::-1], depth_m), rtol=1e-5)
    np.testing.assert_allclose(depth.relative, 0.5, rtol=1e-5)


def test_a_model_serves_any_of_its_tasks_and_no_other():
    engine = create_engine(ModelOptions(focal_px=50), ["depth", "detection"], *SENSOR)
    rates = {task: engine.settings_of(task).output_rate for task in engine.specs}
    assert (rates, engine.settings.focal_px) == ({"depth": 20, "detection": None}, 50)
    with pytest.raises(SettingError, match="depth, detection, not 'segmentation'"):
        engine.configure(task="segmentation", output_rate=1)
    with pytest.raises(ModelError, match="det-nano is a model for detection, not for depth"):
        create_engine(ModelOptions(model="det-nano"), ["detection", "depth"], *SENSOR)
    with pytest.raises(SettingError, match="tracking has a model of its own"):
        create_engine(ModelOptions(), ["detection", "tracking"], *SENSOR)
