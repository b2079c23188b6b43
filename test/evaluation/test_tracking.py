"""The tracking benchmarks' scores, and the command that computes them."""

import json
import shutil

import cv2
import numpy as np
import pytest
from dataset_writers import tracking_dataset
from support import outside

from hmnet_ros.cli.main import main
from hmnet_ros.datasets.files import read_numbers
from hmnet_ros.datasets.tracking import TrackingVideo, read_dataset
from hmnet_ros.errors import RecordingError
from hmnet_ros.evaluation import tracking_metrics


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
        TrackingVideo(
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
        "a": tracking_metrics.video_curves(
            TrackingVideo("a", truth, np.arange(4) < 3, list), results
        )
    }
    (tmp_path / "boc.csv").write_text("video,one,two\na,0.2,0.6\n")
    figures = tracking_metrics.report(curves, tmp_path / "boc.csv")
    success = 0.75 * 20 / 21  # no IoU is above 1
    assert [figures[name] for name in ("SR", "PR", "BOC")] == pytest.approx(
        [success, 0.75, 0.6 * success]
    )
    with pytest.raises(RecordingError, match="lacks 1 of the videos"):
        tracking_metrics.difficulties(tmp_path / "boc.csv", ["b"])


def test_eval_tracks_a_dataset_and_scores_its_files_again(tmp_path, capsys):
    folder, out = tracking_dataset(tmp_path)[0], tmp_path / "out"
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
    folder, out = tracking_dataset(tmp_path, "VisEvent")[0], tmp_path / "out"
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
