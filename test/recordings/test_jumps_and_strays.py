"""Restarts of the clock and stray times, as each reader and command meets them."""

import numpy as np
import pytest
from aedat_writer import write_aedat4
from file_writers import columns, write_mvsec
from support import EPOCH, events_of, frames_of, random_events, same_items

from hmnet_ros.cli.main import main
from hmnet_ros.events import MS, SECOND, Events, Frame
from hmnet_ros.recordings import open_recording
from hmnet_ros.recordings.random_access import RandomAccessCache

SIZE = (64, 48)


def pairs(start_ms, end_ms, seed=0):
    """A frame every 40 ms, each with the events before it."""
    return [
        (
            Frame((ms + 40) * MS, np.full((48, 64), seed, np.uint8)),
            random_events(ms, ms + 40, seed=seed),
        )
        for ms in range(start_ms, end_ms, 40)
    ]


def places(items):
    """For each frame, its time and how many events come before it."""
    count, found = 0, []
    for item in items:
        if isinstance(item, Frame):
            found.append((item.t_ns, count))
        else:
            count += len(item)
    return found


def with_stray(events, place, by_ns):
    events = events.copy()
    events.t_ns[place] += by_ns
    return events


def converted(path):
    assert main(["convert", str(path), str(path.parent / "bag")]) == 0
    return open_recording(path.parent / "bag")


@pytest.mark.parametrize(
    "halves",
    [
        [(1000, 1800), (1000, 1800)],
        [(1000, 1800), (1400, 2200)],
        [(5000, 5800), (0, 800)],
        [(0, 800), (900_000, 900_800)],
    ],
)
def test_a_clock_that_jumps_converts_in_order_with_each_frame_in_its_half(halves, tmp_path):
    stored = [pair for seed, half in enumerate(halves) for pair in pairs(*half, seed)]
    write_aedat4(path := tmp_path / "a.aedat4", stored)
    truth = [item for frame, events in stored for item in (events, frame)]
    for recording in open_recording(path), converted(path):
        assert same_items(recording, truth)
        assert places(recording) == places(truth)


@pytest.mark.parametrize("by_ns", [400 * MS, 3600 * SECOND, -900 * MS])
@pytest.mark.parametrize(("packet", "place"), [(0, 0), (5, 300), (5, -1), (19, -1)])
def test_a_stray_neither_stalls_playing_nor_moves_in_a_bag(packet, place, by_ns, tmp_path):
    stored = pairs(1000, 1800)
    stored[packet] = stored[packet][0], with_stray(stored[packet][1], place, by_ns)
    write_aedat4(path := tmp_path / "a.aedat4", stored)
    source, bag = open_recording(path), converted(path)
    assert same_items(bag, source)
    for recording in source, bag:
        waits_ns = np.diff([bag_message.arrival_ns for bag_message in recording.messages()])
        assert 0 <= waits_ns.min() <= waits_ns.max() <= 50 * MS
        assert waits_ns.sum() == pytest.approx(780 * MS, abs=25 * MS)


def test_frames_keep_their_timing_when_events_cease(tmp_path):
    stored = pairs(1000, 1200) + [(frame, events[:0]) for frame, events in pairs(1200, 2400)]
    write_aedat4(path := tmp_path / "a.aedat4", stored)
    source, bag = open_recording(path), converted(path)
    assert same_items(bag, source)
    assert list(bag.messages())[-1].arrival_ns == 2400 * MS


def test_a_stray_does_not_bring_later_frames_forward(tmp_path):
    events = random_events(0, 4000, per_ms=40)
    events = with_stray(events, 65_535, 3600 * SECOND)  # the last that is read at one time
    frames = [Frame(EPOCH + ms * MS, np.zeros((48, 64), np.uint8)) for ms in range(0, 4000, 20)]
    write_mvsec(tmp_path / "a.hdf5", Events(events.t_ns + EPOCH, *columns(events)[1:]), frames)
    found = places(open_recording(tmp_path / "a.hdf5"))
    true_counts = [np.count_nonzero(events.t_ns < t_ns - EPOCH) for t_ns, _ in found]
    assert np.allclose([count for _, count in found], true_counts, atol=1)


def test_training_can_seek_past_a_stray(tmp_path):
    stored = pairs(1000, 1800)
    stored[5] = stored[5][0], with_stray(stored[5][1], -1, 3600 * SECOND)
    write_aedat4(tmp_path / "a.aedat4", stored)
    items = list(
        RandomAccessCache(open_recording(tmp_path / "a.aedat4")).since(1600 * MS, frames=True)
    )
    assert 1500 * MS < events_of(items).t_ns[0] <= 1600 * MS
    assert frames_of(items)[-1].t_ns == 1800 * MS


def test_info_measures_by_the_stream_rules(tmp_path, capsys):
    events = Events.join([random_events(5000, 5400), random_events(0, 300)])
    np.save(tmp_path / "a.npy", np.column_stack(columns(with_stray(events, -1, 3600 * SECOND))))
    assert main(["info", str(tmp_path / "a.npy"), "--sensor=64x48"]) == 0
    rows = capsys.readouterr().out.splitlines()
    assert float(rows[3].split()[1]) == pytest.approx(0.7, abs=0.006)
    assert rows[-2:] == ["fault      1 resets", "fault      1 stray events"]
