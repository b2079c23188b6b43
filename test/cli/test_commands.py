import json
import re
import subprocess
import sys

import numpy as np
import pytest
import torch
from support import ROOT, frames_of, moving_card, stand_in

from hmnet_ros.cli.main import main
from hmnet_ros.datasets.tracking import TrackingVideo
from hmnet_ros.evaluation.tracking import ceutrack_factory, run_video
from hmnet_ros.events import Frame
from hmnet_ros.models.zoo import load_model
from hmnet_ros.recordings import open_recording


def test_eval_scores_a_tracker_in_each_light_with_and_without_events(tmp_path, capsys):
    assert main(["eval", "--model=track-nano", "--count=2", "--duration=0.8", f"-o{tmp_path}"]) == 0
    header, success = capsys.readouterr().out.splitlines()[1:3]
    scores = dict(zip(re.split(r"\s\s+", header.strip()), success.split()[1:], strict=True))
    assert len(scores) == 6
    assert {"dark", "dark, no events"} < scores.keys()
    assert min(map(float, scores.values())) > 0.3


def test_events_alone_carry_a_tracker_through_black_frames():
    """The card moves 38 pixels, and only the first frame shows it."""
    shots = moving_card(20)
    inputs = [shots[0][:2]] + [(Frame(f.t_ns, f.pixels * 0), events) for f, events, _ in shots[1:]]
    boxes = np.array([[*box[:2], 32, 20] for _, _, box in shots])
    video = TrackingVideo("card", boxes, np.ones(20, bool), lambda: inputs)

    def error_px(with_events):
        x, y, width, height = run_video(ceutrack_factory("track-nano", "cpu"), video, with_events)[
            -1
        ]
        return np.hypot(x + width / 2 - boxes[-1, 0] - 16, y + height / 2 - 60)

    assert error_px(True) < 15 < 25 < error_px(False)


def test_simulate_labels_every_frame(drive):
    labels = json.loads((drive / "labels.json").read_text())["frames"]
    assert [label["t_ns"] for label in labels] == [
        frame.t_ns for frame in frames_of(open_recording(drive))
    ]
    tracks = np.load(drive / labels[5]["truth"])["tracks"]
    assert set(np.unique(tracks)) == {0, *(each["track"] for each in labels[5]["objects"])} != {0}


def test_info_describes_a_recording_without_ros_or_torch(drive):
    code = "import sys; sys.modules.update(rclpy=None, torch=None); import hmnet_ros.cli.__main__"
    text = subprocess.check_output([sys.executable, "-c", code, "info", drive], text=True, cwd=ROOT)
    for fact in ("346x260", "0.800 s", "20, 346x260 grey", "best effort"):
        assert fact in text


@pytest.mark.parametrize("task", ["detection", "tracking"])
def test_bench_times_both_paths_by_stage(task, capsys, tmp_path):
    options = ["--steps=9", "--width=64", "--height=48", f"--plot={tmp_path}/steps.png"]
    assert main(["bench", f"--task={task}", "--device=cpu", *options]) == 0
    header, *lines = capsys.readouterr().out.splitlines()
    assert header.split()[-2:] == ["plain", "tuned"]
    figures = np.array([line.split()[-2:] for line in lines], float)
    assert np.isfinite(figures).all()
    stages = figures[[line.startswith(" ") for line in lines]]
    np.testing.assert_allclose(stages.sum(0), figures[0], atol=0.05)
    assert (tmp_path / "steps.png").stat().st_size


@pytest.mark.parametrize(
    ("task", "donor", "metric"),
    [
        ("detection", "det-nano", "AP50 car"),
        ("segmentation", "det-nano", "mIoU"),
        ("depth", "seg-nano", "delta 3"),
    ],
)
def test_each_task_can_be_fine_tuned_and_evaluated(task, donor, metric, tmp_path, capsys):
    options = [
        f"--task={task}",
        f"--start-from={donor}",
        "--iterations=2",  # a new head passes no gradient on in the first
        "--batch=2",
        "--learning-rate=1e-6",
    ]
    assert main(["train", str(tmp_path), *options]) == 0
    models = load_model(donor), load_model(tmp_path / "model.safetensors")
    assert models[1].spec.task == task
    assert (
        0
        < (models[0].backbone.levels[0].initial - models[1].backbone.levels[0].initial).abs().max()
        < 1e-4
    )

    assert (
        main(["eval", f"--model={tmp_path}/model.safetensors", "--count=3", "--duration=0.2"]) == 0
    )
    (row,) = [line for line in capsys.readouterr().out.splitlines() if line.startswith(metric)]
    figures = list(map(float, row.removeprefix(metric).split()))
    assert len(figures) == 3
    assert all(0 < figure <= 1 for figure in figures)


def test_models_gives_a_bundled_models_scores_and_limits(capsys):
    assert main(["models", "det-nano"]) == 0
    text = " ".join(capsys.readouterr().out.split())
    assert re.search(r"not fit to protect people.* detection car.* scores AP50 .* limits ", text)
    assert "focal length" not in text
    assert main(["models", "nano"]) == 0
    assert "focal length" in " ".join(capsys.readouterr().out.split())


def test_models_lists_describes_and_downloads_from_a_folder(tmp_path, capsys):
    (tmp_path / "no-release").mkdir()
    torch.save(stand_in("seg_B1"), tmp_path / "no-release/dsec_hmnet_B1.pth")
    assert main(["models", "eventscape-l3-fuse"]) == 0
    assert "3.346 to 1000 m" in capsys.readouterr().out
    assert main(["models", "--download", "dsec-b1"]) == 0
    assert "traffic sign" in capsys.readouterr().out
    assert main(["models"]) == 0
    places = [line[42:52].strip() for line in capsys.readouterr().out.splitlines()]
    assert [places.count(place) for place in ("bundled", "cached", "download")] == [5, 1, 23]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("run absent.aedat4", "absent.aedat4 does not exist"),
        ("play absent", "absent does not exist"),
        ("info .", "no metadata.yaml"),
        ("run DRIVE --model det-mega", "neither a file nor one of those"),
        ("run DRIVE --model gen1-b3", "cannot download"),
        ("run DRIVE --device gpu", "device must be"),
        (
            "run DRIVE --score-threshold 0,5",
            "score_threshold must be a number from 0 to 1, not '0,5'",
        ),
        ("run DRIVE --score-threshold nan", "score_threshold must be"),
        ("run DRIVE --events-topic /x", "one of: /event_camera/events"),
        ("play DRIVE --rate 0", "rate must be"),
        ("simulate DRIVE", "exists already"),
        ("simulate new --rig boat", "one of drive, walk"),
        ("train new --imagery absent", "absent holds no"),
        ("run DRIVE --task depth --model det-nano", "a model for detection, not for depth"),
        ("run DRIVE --task depth,flow", "tasks must be some of"),
        ("run DRIVE --task depth,tracking --box 1,1,40,30", "run it apart"),
        ("run DRIVE --start 0.5 --end 0.2", "end must be after start"),
        ("run DRIVE --start 9 --no-video", "ends before 9 s"),
        ("run DRIVE --start 0.5 --box 1,1,40,30 --box-time 0", "between --start and --end"),
        ("run DRIVE --slow-motion 0", "slow_motion must be"),
        ("run DRIVE --threads many", "threads must be"),
        ("demo --tasks depth,flow", "tasks must be some of"),
        ("models --download", "needs the names"),
        ("run DRIVE --box 400,10,420,30", "outside the 346x260 sensor"),
        ("run DRIVE --box 10,10,40,30 --box-time 5", "none at that time"),
        ("run DRIVE --box 10,10,40,30 --image-topic=", "tracking needs frames"),
        ("run DRIVE --task tracking", "need each other"),
        ("run DRIVE --model track-nano", "is a tracker"),
        ("eval --dataset absent", "holds no video"),
        ("train new --task tracking --variant B3", "one of released, paper, nano"),
        ("fly", "invalid choice"),
    ],
)
def test_mistakes_get_one_line_and_leave_no_file(
    words, cause, drive, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    assert main([str(drive) if word == "DRIVE" else word for word in words.split()]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == []
