import json
import sys
from collections import defaultdict

import av
import cv2
import numpy as np
import pytest
from aedat_writer import write_aedat4
from calibration_file import CALIBRATION
from rosbags.highlevel import AnyReader
from support import events_of, frames_of, moving_card, run_all

from hmnet_ros.cli.main import main
from hmnet_ros.events import MS, SECOND
from hmnet_ros.inference import Perceiver
from hmnet_ros.recordings import open_recording

NAMES = {"detection": "detections", "segmentation": "labels", "depth": "depth"}


def run(recording, output, *options):
    return main(["run", str(recording), f"-o{output}", "--device=cpu", *options])


def lines_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def pictures_in(path):
    with av.open(str(path)) as video:
        return video.streams.video[0].frames


@pytest.fixture(scope="module")
def out(drive, tmp_path_factory):
    """All that one run of all tasks on the first 0.4 s can write."""
    out = tmp_path_factory.mktemp("run")
    assert run(drive, out, f"--task={','.join(NAMES)}", "--end=0.4", "--bag", "--rerun") == 0
    return out


@pytest.fixture(scope="module")
def results(drive):
    """The Perceiver's results for the same, by task."""
    recording, by_task = open_recording(drive), defaultdict(list)
    focal_px, end_ns = recording.calibration().focal_px, events_of(recording).t_ns[0] + 400 * MS
    perceiver = Perceiver("nano", 346, 260, device="cpu", output_rate=20, focal_px=focal_px)
    perceiver.configure(task="detection", output_rate=None)
    perceiver.configure(output_filter=lambda t_ns: t_ns <= end_ns)
    for result in run_all(perceiver, recording):
        by_task[result.task].append(result)
    return by_task


@pytest.fixture
def card(tmp_path):
    """A recording of 0.2 s without a calibration."""
    write_aedat4(tmp_path / "card.aedat4", [shot[:2] for shot in moving_card(5)])
    return tmp_path / "card.aedat4"


def test_each_task_gets_the_perceivers_results_and_a_video(out, results):
    lines = {task: lines_of(out / f"{name}.jsonl") for task, name in NAMES.items()}
    for task, name in NAMES.items():
        assert [line["t_ns"] for line in lines[task]] == [r.t_ns for r in results[task]]
        assert pictures_in(out / f"{name}.mp4") == 6
    for line, result in zip(lines["detection"], results["detection"], strict=True):
        assert line["class_ids"] == result.class_ids.tolist()
        assert np.allclose(np.reshape(line["boxes"], (-1, 4)), result.boxes, atol=1e-3)
    for line, result in zip(lines["segmentation"], results["segmentation"], strict=True):
        assert np.array_equal(cv2.imread(str(out / line["file"]), -1), result.labels)
    for line, result in zip(lines["depth"], results["depth"], strict=True):
        assert np.array_equal(np.load(out / line["file"]), result.depth_m)


def test_an_existing_output_names_overwrite(drive, out, capsys):
    assert run(drive, out) == 1
    assert "exists already: pass --overwrite" in capsys.readouterr().err


def test_the_bag_holds_the_input_and_the_results(drive, out, results):
    source, stored = open_recording(drive), open_recording(out / "bag")
    events = events_of(stored)
    assert np.array_equal(events.t_ns, events_of(source).t_ns[: len(events)])
    assert events.t_ns[-1] >= results["detection"][-1].t_ns
    assert not stored.counters.faults()
    assert np.array_equal(frames_of(stored)[5].pixels, frames_of(source)[5].pixels)
    assert stored.calibration() == source.calibration()

    messages = defaultdict(list)
    with AnyReader([out / "bag"]) as bag:
        for topic, _, data in bag.messages():
            messages[topic.topic].append(bag.deserialize(data, topic.msgtype))
    boxes = messages["/hmnet_detection/detections"]
    for message, result in zip(boxes, results["detection"], strict=True):
        assert message.header.stamp.sec * SECOND + message.header.stamp.nanosec == result.t_ns
        assert [int(each.id) for each in message.detections] == result.track_ids.tolist()
    for message, result in zip(messages["/hmnet_depth/depth/image"], results["depth"], strict=True):
        assert message.data.tobytes() == result.depth_m.tobytes()
    assert messages["/hmnet_depth/depth/camera_info"][0].k[0] == source.calibration().focal_px
    assert len(messages["/hmnet_detection/image_markers"][-1].points) == 8 * len(
        boxes[-1].detections
    )
    assert len(messages["/hmnet_segmentation/labels/label_info"]) == 1


def rows_in(rrd):
    """The boxes' rows on each entity's timeline, as Rerun's own reader finds them."""
    rows = defaultdict(list)
    for chunk in pytest.importorskip("rerun.chunk").RrdReader(rrd).stream():
        if "time" in chunk.timeline_names:
            batch = chunk.to_record_batch()
            boxes = batch.select([name for name in batch.schema.names if name.startswith("Boxes")])
            times_ns = batch["time"].cast("int64").to_pylist()
            rows[chunk.entity_path] += zip(times_ns, boxes.to_pylist(), strict=True)
    return {name: [row for _, row in sorted(r, key=lambda r: r[0])] for name, r in rows.items()}


def test_the_rerun_recording_has_everything_on_one_timeline(out, results):
    rows = rows_in(out / "results.rrd")
    names = "frame", "events", "boxes", "labels", "depth"
    assert rows.keys() == {"/boxes3d", *(f"/camera/{name}" for name in names)}
    for row, result in zip(rows["/camera/boxes"], results["detection"], strict=True):
        assert np.allclose(row["Boxes2D:centers"], result.boxes.reshape(-1, 2, 2).mean(1))
        ids = [int(label.split("#")[1]) for label in row["Boxes2D:labels"]]
        assert ids == result.track_ids.tolist()
    assert len(rows["/boxes3d"]) == len(results["depth"])
    assert any(row["Boxes3D:centers"] for row in rows["/boxes3d"])


def test_depth_in_metres_needs_a_focal_length(card, tmp_path, capsys):
    assert run(card, tmp_path / "none", "--task=depth", "--no-video") == 1
    assert run(card, tmp_path / "none", "--task=depth", "--bag", "--rerun") == 0
    assert capsys.readouterr().err.count("give --calibration or --focal-px") == 2
    written = {path.name for path in tmp_path.glob("none/[!.]*")}
    assert written == {"depth.mp4", "bag", "results.rrd"}
    assert "hmnet_depth" not in (tmp_path / "none/bag/metadata.yaml").read_text()
    assert {name for name in rows_in(tmp_path / "none/results.rrd") if "depth" in name} == {
        "/camera/relative_depth"
    }

    (tmp_path / "lens.yaml").write_text(CALIBRATION.replace("346", "160").replace("260", "120"))
    options = "--task=depth", "--no-video", f"--calibration={tmp_path}/lens.yaml"
    assert run(card, tmp_path / "long", *options) == 0
    assert run(card, tmp_path / "wide", *options, "--focal-px=113") == 0
    long, wide = (np.load(tmp_path / f"{name}/depth/000000.npy") for name in ("long", "wide"))
    assert np.allclose(long, 2 * wide)


def test_a_run_replaces_only_its_own_tasks_results(card, tmp_path):
    options = "--no-video", "--focal-px=100", "--overwrite", "--bag"
    assert run(card, tmp_path, "--task=detection,depth", *options) == 0
    before = (tmp_path / "detections.jsonl").read_text()
    assert run(card, tmp_path, "--task=depth", "--publish-rate=1", *options) == 0
    assert (tmp_path / "detections.jsonl").read_text() == before
    assert [path.name for path in (tmp_path / "depth").iterdir()] == ["000000.npy"]
    assert "hmnet_detection" not in (tmp_path / "bag/metadata.yaml").read_text()


def test_an_excerpt_has_a_result_for_each_step_and_a_terminal_sees_the_progress(
    drive, tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert run(drive, tmp_path, "--start=0.7", "--slow-motion=10") == 0
    assert "0.0 of 0.1 s" in capsys.readouterr().err
    times_ns = np.array([line["t_ns"] for line in lines_of(tmp_path / "detections.jsonl")])
    assert 0 <= times_ns[0] - events_of(open_recording(drive)).t_ns[0] - 700 * MS < 5 * MS
    assert set(np.diff(times_ns)) == {5 * MS}
    assert 20 <= len(times_ns) == pictures_in(tmp_path / "detections.mp4") <= 21


def test_it_tracks_a_box_from_its_time_on(tmp_path):
    shots = moving_card(20, shown=15)
    write_aedat4(tmp_path / "card.aedat4", [shot[:2] for shot in shots])
    box = ", ".join(map(str, shots[5][2]))
    assert (
        main(["run", f"{tmp_path}/card.aedat4", "--box", box, "--box-time=0.2", f"-o{tmp_path}"])
        == 0
    )
    lines = lines_of(tmp_path / "track.jsonl")
    assert [line["state"] for line in lines[3:15]] == ["waiting"] * 2 + ["tracking"] * 10
    assert np.allclose(lines[14]["box"], shots[14][2], atol=8)
    assert (lines[-1]["state"], lines[-1]["box"]) == ("lost", None)
    assert pictures_in(tmp_path / "track.mp4") == 16
