"""No command loses a file, whether it succeeds, fails or is stopped."""

import json
import os
import resource
import shutil
import signal
from contextlib import contextmanager

import numpy as np
import pytest
from aedat_writer import write_aedat4
from file_writers import columns
from support import moving_card, random_events

from hmnet_ros.cli.main import main
from hmnet_ros.common.output_folder import OutputFolder
from hmnet_ros.inference import Perceiver
from hmnet_ros.recordings import open_recording

EVENTS = random_events(0, 300, per_ms=250)  # more than is read at a time


def contents(folder):
    return {
        str(path.relative_to(folder)): path.is_file() and path.read_bytes()
        for path in folder.rglob("*")
    }


def run(recording, output, *options):
    common = ["--sensor=64x48", "--model=depth-nano", "--device=cpu", "--no-tuned", "--overwrite"]
    common.append("--focal-px=48")
    return main(["run", str(recording), f"-o{output}", *common, *options])


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("first")
    np.save(folder / "events.npy", np.column_stack(columns(EVENTS)))
    assert run(folder / "events.npy", folder / "out") == 0
    return folder


@pytest.fixture
def recording(first_run):
    return first_run / "events.npy"


@pytest.fixture
def out(first_run, tmp_path):
    """The results of an earlier run: four depth maps, their lines and a video."""
    return shutil.copytree(first_run / "out", tmp_path / "out")


@contextmanager
def room_for(size):
    """As on a full disk, no file can grow past this size."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_overwrite_deletes_only_what_an_earlier_run_wrote(recording, out):
    source = shutil.copy(recording, out / "depth/000123.npy")
    (out / "depth/000200.png").write_text("the user's")
    (out / "depth/000003.npy").write_text("corrected by the user")
    before = contents(out)
    assert run(source, out, "--publish-rate=1", "--no-video") == 0
    after = contents(out)
    assert before.keys() - after.keys() == {"depth/000001.npy", "depth/000002.npy", "depth.mp4"}
    for name in "depth/000123.npy", "depth/000200.png", "depth/000003.npy":
        assert after[name] == before[name]


def test_a_users_file_with_a_results_name_stops_the_run(recording, tmp_path, capsys):
    (tmp_path / "depth").mkdir()
    (tmp_path / "depth/000001.npy").write_text("ground truth")
    assert run(recording, tmp_path) == 1
    assert "000001.npy is in the way" in capsys.readouterr().err
    assert contents(tmp_path) == {"depth": False, "depth/000001.npy": b"ground truth"}


def test_the_results_of_a_release_without_a_record_are_replaced(recording, out):
    (out / ".depth.jsonl.files").unlink()
    assert run(recording, out, "--publish-rate=1") == 0
    assert [path.name for path in (out / "depth").iterdir()] == ["000000.npy"]


def test_a_run_that_fails_midway_leaves_all_as_it_was(out, tmp_path):
    rows = np.column_stack(columns(EVENTS))
    rows[-1, 3] = 7
    np.save(tmp_path / "bad.npy", rows)
    before = contents(tmp_path)
    assert run(tmp_path / "bad.npy", out) == run(tmp_path / "bad.npy", tmp_path / "new/out") == 1
    assert contents(tmp_path) == before


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_run_that_is_stopped_leaves_all_as_it_was(number, recording, out, monkeypatch):
    def flush(_):
        assert callable(signal.getsignal(number))
        os.kill(os.getpid(), number)

    monkeypatch.setattr(Perceiver, "flush", flush)
    before = contents(out)
    usual = signal.default_int_handler if number == signal.SIGINT else signal.SIG_DFL
    handler = signal.signal(number, usual)  # nohup and background jobs ignore some
    try:
        assert run(recording, out, "--publish-rate=40") == 128 + number
    finally:
        signal.signal(number, handler)
    assert contents(out) == before


@pytest.mark.parametrize("moves", range(5))
def test_an_interrupt_while_results_move_into_place_undoes_it(moves, out, monkeypatch):
    before, move, calls = contents(out), shutil.move, iter(range(100))

    def interrupted(source, target):
        move(source, target)
        if next(calls) == 2 * moves:
            raise KeyboardInterrupt

    output = OutputFolder(out, ("depth.jsonl", "depth.mp4", "depth"), overwrite=True)
    monkeypatch.setattr(shutil, "move", interrupted)
    with pytest.raises(KeyboardInterrupt), output.writing():
        for name in "depth.jsonl", "depth/000000.npy":
            output.new_file(name).write_text("new")
    assert contents(out) == before


@pytest.mark.parametrize(
    ("options", "size"),
    [
        (["--no-video"], 5000),
        ([], 13_000),
        (["--no-video", "--bag"], 13_000),
        (["--no-video", "--rerun"], 13_000),
    ],
    ids=["maps", "video", "bag", "rerun"],
)
def test_a_full_disk_gets_one_line_and_keeps_the_results(options, size, recording, out, capsys):
    before = contents(out)
    with room_for(size):
        assert run(recording, out, *options) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "free some space" in line
    assert contents(out) == before


def test_a_full_disk_gets_one_line_from_convert(recording, tmp_path, capsys):
    with room_for(100_000):
        assert main(["convert", str(recording), f"{tmp_path}/bag", "--sensor=64x48"]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "free some space" in line
    assert contents(tmp_path) == {}


def test_simulate_writes_a_whole_bag_under_any_path(tmp_path):
    bag = tmp_path / "day #1/take%202?"
    assert main(["simulate", str(bag), "--duration=0.2", "--width=32", "--height=32"]) == 0
    assert list(tmp_path.iterdir()) == [bag.parent]
    recording = open_recording(bag)
    assert list(recording)
    assert recording.counters.frames == len(json.loads((bag / "labels.json").read_text())["frames"])


def test_a_recording_of_frames_alone_is_said_to_have_no_events(tmp_path, capsys):
    path = tmp_path / "frames.aedat4"
    write_aedat4(path, [(frame, events[:0]) for frame, events, _ in moving_card(6)])
    assert run(path, tmp_path / "out", "--sensor=160x120") == 1
    assert main(["convert", str(path), str(tmp_path / "bag")]) == 1
    assert capsys.readouterr().err.count("has no events, and 6 frames") == 2
    assert list(tmp_path.iterdir()) == [path]
