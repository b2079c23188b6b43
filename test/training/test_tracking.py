"""The tracking benchmarks' layouts and scores, and training on them."""

import json
import shutil

import cv2
import numpy as np
import pytest
import torch
from aedat_writer import write_aedat4
from support import moving_card, outside

from hmnet_ros.cli.main import main
from hmnet_ros.datasets.tables import read_numbers
from hmnet_ros.datasets.tracking import read_dataset
from hmnet_ros.datasets.tracking_videos import Video
from hmnet_ros.errors import RecordingError
from hmnet_ros.evaluation import tracking_metrics
from hmnet_ros.events import MS
from hmnet_ros.inference import Tracker
from hmnet_ros.training.losses.tracking import score_target, tracking_loss

LAYOUTS = {
    "COESOT": ("card_aps", "card.aedat4", "groundtruth.txt", 0),
    "VisEvent": ("vis_imgs", "dvSave.aedat4", "groundtruth.txt", 0),
    "FE108": ("img", "events.aedat4", "groundtruth_rect.txt", 2),
}


def dataset(root, layout="COESOT"):
    images, recording, labels, first = LAYOUTS[layout]
    folder, shots = root / "test/card", moving_card(12)
    (folder / images).mkdir(parents=True)
    write_aedat4(folder / recording, [shot[:2] for shot in shots])
    for i, (frame, _, _) in enumerate(shots[first:]):
        cv2.imwrite(str(folder / images / f"frame{i:04d}.png"), frame.pixels)
    boxes = [[*box[:2], *(box[2:] - box[:2])] for _, _, box in shots[first:]]
    np.savetxt(folder / labels, boxes, "%g", ",")
    (root / "pair.txt").write_text(f"other 7\ncard {first}\n")
    return root / "test", shots[first:]


def check(videos, expected, baselines=None):
    assert tracking_metrics.report(videos, baselines) == pytest.approx(
        expected["overall"], abs=1e-9
    )
    for name, figures in expected.get("per_video", {}).items():
        ours = tracking_metrics.report({name: videos[name]})
        assert {key: ours[key] for key in figures} == pytest.approx(figures, abs=1e-9)
    means = tracking_metrics.mean_curves(list(videos.values()))
    for kind, curve in expected.get("curves", {}).items():
        assert means[kind] == pytest.approx(curve, abs=1e-9)


def test_scores_are_the_toolkits():
    root = outside("golden/coesot_metrics")
    expected, baselines = (
        json.loads((root / "expected.json").read_bytes()),
        root / "coesot/boc_baselines.csv",
    )

    def curves(videos, results):
        return {
            v.name: tracking_metrics.video_curves(
                v, read_numbers(root / results / f"{v.name}.txt", 4)
            )
            for v in videos
        }

    visevent = [
        Video(
            p.stem,
            read_numbers(p, 4),
            read_numbers(p.parents[1] / "absent" / p.name, 1)[:, 0] == 0,
            list,
        )
        for p in (root / "visevent/gt_rect").iterdir()
    ]
    check(curves(visevent, "visevent/ceutrack_results"), expected["visevent"])
    coesot = curves(read_dataset(root / "coesot/annotations"), "coesot/synthetic_results")
    check(coesot, expected["coesot_synthetic"], baselines)
    saved = dict(np.load(root / "coesot/published_curves.npz"))
    for tracker, figures in expected["coesot_published_curves"].items():
        videos = {
            name: {
                kind: saved[f"{tracker}/{kind}"][i] / saved["frames"][i]
                for kind in tracking_metrics.THRESHOLDS
            }
            for i, name in enumerate(saved["videos"].tolist())
        }
        check(videos, {"overall": figures}, baselines)


def test_absent_frames_fail_and_bad_results_inherit_the_one_before(tmp_path):
    truth = np.array([[10.0, 10, 20, 20]] * 4)
    results = np.array([[0, 0, 1, 1], [10, 10, 20, 20], [np.nan] * 4, [10, 10, 20, 20]])
    curves = {
        "a": tracking_metrics.video_curves(Video("a", truth, np.arange(4) < 3, list), results)
    }
    (tmp_path / "boc.csv").write_text("video,one,two\na,0.2,0.6\n")
    figures = tracking_metrics.report(curves, tmp_path / "boc.csv")
    success = 0.75 * 20 / 21  # no IoU is above 1
    assert [figures[name] for name in ("SR", "PR", "BOC")] == pytest.approx(
        [success, 0.75, 0.6 * success]
    )
    with pytest.raises(RecordingError, match="lacks 1 of the videos"):
        tracking_metrics.difficulties(tmp_path / "boc.csv", ["b"])


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_gives_frames_their_own_events(layout, tmp_path):
    folder, shots = dataset(tmp_path, layout)
    (video,) = read_dataset(folder)
    for (frame, events), (true_frame, true_events, _) in zip(video.frames(), shots, strict=True):
        assert np.array_equal(frame.pixels[..., 0], true_frame.pixels)
        assert np.array_equal(events.t_ns, true_events.t_ns)
    frame, events = list(read_dataset(folder, released=True)[0].frames())[3]
    reach_ms = 4 if layout == "COESOT" else 8
    assert (reach_ms - 1) * MS < abs(events.t_ns - frame.t_ns).max() <= reach_ms * MS


def test_labels_are_read_as_people_save_them_or_refused(tmp_path):
    path = tmp_path / "groundtruth.txt"
    path.write_bytes(b"\xef\xbb\xbf1,2,3,4\r\n\r\n5\t6\t7\t8.5 \r\n")
    assert read_numbers(path, 4).tolist() == [[1, 2, 3, 4], [5, 6, 7, 8.5]]
    for content, cause in ((b"1;2;3;4,5", "4 numbers"), ("1,2,3,4".encode("utf-16"), "UTF-8")):
        path.write_bytes(content)
        with pytest.raises(RecordingError, match=cause):
            read_dataset(tmp_path)


def test_eval_tracks_a_dataset_and_scores_its_files_again(tmp_path, capsys):
    folder, out = dataset(tmp_path)[0], tmp_path / "out"
    (tmp_path / "boc.csv").write_text("video,difficulty\ncard,0.5\n")
    common = ["eval", f"--dataset={folder}", f"--baselines={tmp_path}/boc.csv"]

    def figures(*arguments):
        assert main([*common, *arguments]) == 0
        return {k: float(v) for k, v in map(str.split, capsys.readouterr().out.splitlines()[2:])}

    first = figures(f"-o{out}")
    assert first["SR"] > 0.4
    assert first["BOC"] == pytest.approx(first["SR"] / 2, abs=1e-3)
    assert cv2.imread(str(out / "curves.png")).std() > 0
    assert figures(f"-o{tmp_path}/again", f"--results={out}/results") == first
    assert main([*common, f"-o{out}"]) == 1


def test_videos_without_events_are_left_out_and_counted(tmp_path, capsys):
    folder, out = dataset(tmp_path, "VisEvent")[0], tmp_path / "out"
    whole = (folder / "card/dvSave.aedat4").read_bytes()
    for name, content in ("a_absent", None), ("b_empty", b""), ("c_cut", whole[: len(whole) // 2]):
        recording = shutil.copytree(folder / "card", folder / name) / "dvSave.aedat4"
        recording.unlink() if content is None else recording.write_bytes(content)
    command = ["eval", f"--dataset={folder}", f"-o{out}"]
    for words in command, [*command, f"--results={out}/results", "--overwrite"]:
        assert main(words) == 0
        assert "left out 3 of 4 videos" in capsys.readouterr().err
        assert [path.name for path in (out / "results").iterdir()] == ["card.txt"]
    train = ["train", str(tmp_path / "run"), "--task=tracking", "--iterations=1", "--batch=2"]
    assert main([*train, f"--dataset={folder}"]) == 0

    shutil.rmtree(folder / "card")
    assert main([*command, "--overwrite"]) == 1
    assert "none of the 3 videos" in capsys.readouterr().err
    assert (out / "results/card.txt").stat().st_size


def test_the_loss_is_least_for_the_true_box_and_wants_no_score_for_a_gone_target():
    boxes, maps = torch.tensor([[0.5, 0.25, 0.4, 0.4]]), torch.full((1, 5, 16, 16), 0.4)
    target = score_target(boxes, 16)[0]
    assert (target[4, 8], target[4, 10]) == (1, 0)
    assert target[4, 9] == pytest.approx(np.exp(-2))  # a radius of 1, so a sigma of 0.5
    maps[0, 0] = (target == 1).float().clamp(1e-4, 1 - 1e-4)
    maps[0, 3], maps[0, 4] = 8 - torch.arange(16), 4 - torch.arange(16)[:, None]
    there, gone = (tracking_loss(maps, boxes, torch.tensor([each])) for each in (True, False))
    assert sum(there.values()) < 1e-5 < 9 < gone["focal"]
    moved = tracking_loss(maps, boxes + torch.tensor([0.02, 0, 0, 0]), torch.tensor([True]))
    assert (moved["l1"], moved["giou"]) == pytest.approx((14 * 0.01, 1 - 0.38 / 0.42), abs=1e-5)


@pytest.mark.parametrize("source", ["generated", "dataset"])
def test_training_learns_and_gives_a_tracker(source, tmp_path):
    data = [f"--dataset={dataset(tmp_path)[0]}"] if source == "dataset" else []
    run = tmp_path / "run"
    assert main(["train", str(run), "--task=tracking", "--iterations=50", "--batch=4", *data]) == 0
    first, second = map(json.loads, (run / "log.jsonl").read_text().splitlines())
    assert second["focal"] + second["l1"] < first["focal"] + first["l1"]
    trained_on = Tracker(run / "model.safetensors", 64, 48, tuned=False).spec.trained_on
    assert trained_on == ("test" if data else "generated street scenes")
