"""The paper's datasets and protocols, on small files in their layouts."""

import numpy as np
import pytest
from dataset_writers import CAR, LABELS_MS, LAYOUTS, dsec, gen1
from support import events_of, frames_of, same_items

from hmnet_ros.cli.main import main
from hmnet_ros.datasets import find_dataset
from hmnet_ros.evaluation import protocols
from hmnet_ros.events import MS, Events
from hmnet_ros.inference import Depth, Detections, Perceiver, Segmentation
from hmnet_ros.models.catalogue import DATASETS

MODELS = {"gen1": "det-nano", "dsec": "seg-nano", "mvsec": "depth-nano", "eventscape": "depth-nano"}


def scored(path, answer, monkeypatch):
    """The metrics of a model that gives ``answer(t_ns, ms)``, with a reset each second."""
    name, _, takes = dataset = find_dataset(path)
    monkeypatch.setitem(protocols._RESETS_S, name, 9 if name == "gen1" else 1)
    perceiver = Perceiver(MODELS[name], *DATASETS[name].sensor, tuned=False)
    perceiver._result = lambda t_ns, _: answer(t_ns, (t_ns - takes[0].start_ns) // MS)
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


def test_dsec_is_cut_to_its_labels_and_its_frames_are_rgb(tmp_path):
    items = list(find_dataset(dsec(tmp_path)).takes[0].items(True, 0))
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


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_take_can_be_read_from_any_time_on(name, tmp_path):
    (take,) = find_dataset(LAYOUTS[name](tmp_path)).takes
    from_ns = take.start_ns + 777 * MS

    def late(items):
        return [
            i[i.t_ns >= from_ns] if isinstance(i, Events) else i
            for i in items
            if np.max(i.t_ns) >= from_ns
        ]

    part = list(take.items(True, from_ns))
    assert same_items(late(part), late(take.items(True, 0)))
    assert events_of(part).t_ns[0] > from_ns - 300 * MS
