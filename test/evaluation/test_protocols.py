"""The HMNet paper's protocols, on small files in its datasets' layouts."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from dataset_writers import CAR, LAYOUTS, dsec, gen1

from hmnet_ros.cli.main import main
from hmnet_ros.common.tasks import HMNET_TASKS
from hmnet_ros.datasets import find_dataset
from hmnet_ros.errors import RecordingError
from hmnet_ros.evaluation import protocols
from hmnet_ros.evaluation.tasks import TASK_EVALUATIONS
from hmnet_ros.events import MS
from hmnet_ros.inference import Depth, Detections, Perceiver, Segmentation
from hmnet_ros.models.catalogue import DATASETS

MODELS = {"gen1": "det-nano", "dsec": "seg-nano", "mvsec": "depth-nano", "eventscape": "depth-nano"}


@cache
def perceiver_for(name):
    return Perceiver(MODELS[name], *DATASETS[name].sensor)


def scored(path, answer, monkeypatch):
    """The metrics of a model that gives ``answer(t_ns, ms)``, with a reset each second."""
    name, _, sequences = dataset = find_dataset(path)
    protocol = protocols.PROTOCOLS[name]._replace(reset_s=9 if name == "gen1" else 1)
    monkeypatch.setitem(protocols.PROTOCOLS, name, protocol)
    perceiver = perceiver_for(name)

    def decode(t_ns, _):
        return answer(t_ns, (t_ns - sequences[0].start_ns) // MS)

    monkeypatch.setattr(perceiver, "_DECODERS", {perceiver.spec.task: lambda *_: decode})
    (report,) = protocols.score(perceiver, dataset).values()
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
    focal_px = {"mvsec": 224, "eventscape": 256}[name]
    assert perceiver_for(name).settings.focal_px == pytest.approx(focal_px)


def test_every_task_and_every_published_dataset_can_be_scored():
    assert set(TASK_EVALUATIONS) == set(HMNET_TASKS)
    assert set(protocols.PROTOCOLS) == set(DATASETS)


@pytest.mark.parametrize("name", ["dsec", "mvsec"])
def test_a_dataset_without_labels_to_score_is_refused(name, tmp_path):
    dataset = find_dataset(LAYOUTS[name](tmp_path))
    (sequence,) = dataset.sequences
    empty = replace(sequence, items=lambda *_: [], label_times_ns=sequence.label_times_ns[:0])
    with pytest.raises(RecordingError, match="no label to score"):
        protocols.score(perceiver_for(name), dataset._replace(sequences=[empty]))
