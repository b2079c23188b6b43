"""Faults from the field whose handling spans several modules."""

import os
import subprocess
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest
from bench import Bench, driver
from support import EPOCH, ROOT, packet, random_events, run_all, same_results, serialised

from hmnet_ros.common.rng import Rng
from hmnet_ros.common.system import CoreShare
from hmnet_ros.errors import MessageError
from hmnet_ros.events import MS, SECOND, Frame
from hmnet_ros.events import messages as wire
from hmnet_ros.events.camera import CameraStream
from hmnet_ros.inference import Perceiver
from hmnet_ros.simulation.sensor import Noise
from tools.faults import with_faults
from tools.fuzz import fuzz_files, fuzz_messages


def test_damaged_messages_and_files_are_read_or_refused_by_name(tmp_path):
    messages, files = fuzz_messages(400, 0, tuned=False), fuzz_files(300, 0, tmp_path)
    assert min(messages[outcome] for outcome in ("read", "refused", "Detections", "Track")) > 10
    assert min(files["read"], files["refused"]) > 10


def test_dropped_repeated_and_damaged_packets_are_counted_and_results_go_on():
    bench = Bench()
    engine = bench.live.engine
    counters = bench.deliver(with_faults(driver(random_events(0, 3000, 2), EPOCH), 0, 0.04))
    assert min(counters.lost_packets, counters.repeated_packets, counters.bad_messages) > 0
    assert bench.live.engine is engine
    assert len(bench.results) > 500
    assert (np.diff(bench.stamps_ns) > 0).all()


@pytest.mark.parametrize("rate", [0.2, 1])
def test_the_rate_of_playback_and_its_pauses_change_nothing(rate):
    events, steady, halting = random_events(0, 400, 2), Bench(), Bench(step_ms=2)
    steady.deliver(driver(events, EPOCH))
    pauses = enumerate(driver(events, EPOCH, rate=rate))
    halting.deliver(d._replace(arrival_ns=d.arrival_ns + i // 15 * 3 * SECOND) for i, d in pauses)
    assert halting.live.counters.faults() == {}
    assert same_results(halting.results, steady.results)
    assert halting.stamps_ns == steady.stamps_ns


def test_a_driver_that_resets_its_clock_costs_one_reset_and_stamps_stay_right():
    bench = Bench()
    bench.deliver(driver(random_events(1700, 2000, 2), EPOCH))
    before = len(bench.results)
    bench.deliver(driver(random_events(0, 300, 2), EPOCH + 2 * SECOND, first_seq=30))
    assert bench.live.counters.faults() == {"resets": 1}
    assert bench.stamps_ns[before - 1] == EPOCH + 1995 * MS
    assert bench.stamps_ns[before:] == list(range(EPOCH + 2110 * MS, EPOCH + 2300 * MS, 5 * MS))


def test_frames_stamped_at_double_speed_are_still_fused():
    bench, entries = Bench(), []
    for i, entry in enumerate(driver(random_events(2000, 2900, 2), 0)):
        frame = Frame(2 * (2000 + 10 * i) * MS, np.zeros((48, 64), np.uint8))
        entries += [entry, entry._replace(message=wire.image_message(frame, "camera"))]
    counters = bench.deliver(entries)
    assert (counters.frames_used, counters.unclocked_frames) == (19, 88)


@pytest.mark.parametrize("seed", range(3))
def test_noise_with_hot_pixels_gives_no_lasting_detection(seed):
    noise = Noise(Rng(f"field {seed}"), np.full((260, 346), 0.2, np.float32)).between(0, SECOND)
    hot = slice(None, None, max(2, len(noise) // 5000))
    noise.x[hot], noise.y[hot] = 100 + np.arange(len(noise.x[hot])) % 3, 130
    results = run_all(Perceiver("det-nano", 346, 260, tuned=False), [noise])
    ids = np.concatenate([result.track_ids for result in results])
    assert len(results) > 170
    assert np.bincount(ids, minlength=1).max() <= 10


@pytest.mark.parametrize("level", range(3))
@pytest.mark.parametrize(("model", "tuned"), [("det-nano", False), ("seg-nano", True)])
def test_a_non_finite_memory_is_reset_and_never_shown(model, tuned, level):
    perceiver = Perceiver(model, 64, 48, device="cpu", tuned=tuned, threads=1)
    perceiver.feed(random_events(0, 150))
    perceiver._state.tensors[f"z{level + 1}"] = perceiver._state.tensors[f"z{level + 1}"] * np.nan
    results = perceiver.feed(random_events(150, 500))
    assert perceiver.counters.faults() == {"non_finite_outputs": 1}
    assert results[-1].t_ns == 495 * MS
    assert all(np.isfinite(array).all() for r in results for array in vars(r).values())


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (lambda: wire.Message(wire.EVENT_PACKET, bytes((64 << 20) + 1)), "64 MiB"),
        (lambda: packet("mono", [], size=(2049, 8)), "2049x8"),
        (lambda: packet("evt3", np.full(1 << 20, 0x4FFF)), "limit of 8388608 events"),
        (lambda: flat_png(5000), "5000x5000"),
    ],
)
def test_input_past_a_limit_is_refused(message, cause):
    with pytest.raises(MessageError, match=cause):
        CameraStream().read(message())


def flat_png(side):
    data = cv2.imencode(".png", np.zeros((side, side), np.uint8))[1].ravel()
    return serialised(wire.COMPRESSED_IMAGE, wire.Header(0, ""), "png", data)


def test_events_past_a_windows_limit_are_dropped_and_counted():
    perceiver = Perceiver("det-nano", 64, 48, tuned=False)
    flood = random_events(0, 1, 1000)
    for _ in range(4100):
        perceiver.feed(replace(flood))
    assert perceiver.counters.faults() == {"dropped_events": 100_000}


def test_claims_divide_the_cores_while_they_last(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(1000, 1008)))
    first, second, third = CoreShare(), CoreShare(), CoreShare()
    assert first.cores() == 2
    third.close()
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {2000})
    pinned_elsewhere = CoreShare()
    assert (first.cores(), second.cores(), pinned_elsewhere.cores()) == (4, 4, 1)
    for share in (first, second, pinned_elsewhere):
        share.close()


def test_loops_compile_where_no_folder_can_be_written(tmp_path):
    (tmp_path / "__pycache__").touch()  # a file in the way stops even root
    (tmp_path / "loop.py").write_text(
        "from hmnet_ros.common.jit import kernel\n"
        "@kernel\ndef twice(x): return 2 * x\nprint(twice(21))"
    )
    nowhere = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), f"{tmp_path}/loop.py/x")
    paths = {"PYTHONPATH": os.pathsep.join([str(ROOT), *sys.path])}
    command = [sys.executable, tmp_path / "loop.py"]
    assert subprocess.check_output(command, env=os.environ | nowhere | paths) == b"42\n"
