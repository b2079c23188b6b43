import json
import subprocess
import sys

import cv2
import numpy as np
import pytest
from support import ROOT, frames_of, run_all

from hmnet_ros.cli.main import main
from hmnet_ros.inference import Perceiver
from hmnet_ros.recordings import open_recording


def test_run_writes_the_perceivers_boxes_and_a_video_and_overwrites_nothing(
    drive, tmp_path, capsys
):
    command = ["run", str(drive), "--device=cpu", "-o", str(tmp_path)]
    assert main(command) == 0
    lines = [json.loads(line) for line in (tmp_path / "detections.jsonl").read_text().splitlines()]
    results = run_all(Perceiver("det-nano", 346, 260, device="cpu"), open_recording(drive))
    for line, result in zip(lines, results, strict=True):
        assert (line["t_ns"], line["class_ids"]) == (result.t_ns, result.class_ids.tolist())
        assert np.allclose(np.reshape(line["boxes"], (-1, 4)), result.boxes, atol=1e-3)
    assert cv2.VideoCapture(str(tmp_path / "detections.mp4")).get(cv2.CAP_PROP_FRAME_COUNT) == 18

    assert main(command) == 1
    assert "exists already" in capsys.readouterr().err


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


def test_bench_times_both_paths(capsys):
    assert main(["bench", "--steps=9", "--width=64", "--height=48", "--device=cpu"]) == 0
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines()[2:]] == [
        "plain",
        "tuned",
    ]


def test_a_fine_tuned_model_can_be_evaluated(tmp_path, capsys):
    options = ["--start-from=det-nano", "--iterations=1", "--batch=2", "--learning-rate=1e-6"]
    assert main(["train", str(tmp_path), *options]) == 0
    assert (
        main(["eval", f"--model={tmp_path}/model.safetensors", "--count=3", "--duration=0.2"]) == 0
    )
    (row,) = [
        line
        for line in capsys.readouterr().out.splitlines()
        if line.startswith("with frames     car")
    ]
    assert float(row.split()[-2]) > 0.3


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("run absent.aedat4", "absent.aedat4 does not exist"),
        ("play absent", "absent does not exist"),
        ("info .", "no metadata.yaml"),
        ("run DRIVE --model det-mega", "neither a file nor one of det-nano"),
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
