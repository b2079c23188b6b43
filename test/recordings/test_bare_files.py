"""Files of plain events, written here in each format's layout."""

import shutil
import tracemalloc

import h5py
import numpy as np
import pytest
from file_writers import (
    columns,
    write_aedat2,
    write_dat,
    write_dsec,
    write_evt2,
    write_evt3,
    write_evt21,
    write_hdf5,
    write_mvsec,
    write_text,
)
from support import EPOCH, ROOT, frames_of, random_events, same_items

from hmnet_ros.cli.main import main
from hmnet_ros.errors import RecordingError
from hmnet_ros.events import MS, Events, Frame
from hmnet_ros.recordings import open_recording

SIZE = (64, 48)
EVENTS = random_events(1, 400, per_ms=20)


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    """So that these few events are more than is read at a time."""
    for name in ("event_file.CHUNK", "columns.CHUNK"):
        monkeypatch.setattr(f"hmnet_ros.recordings.{name}", 3000)
    monkeypatch.setattr("hmnet_ros.recordings.tables._BLOCK", 50_000)


def records(events, names):
    return np.rec.fromarrays(columns(events), names=names)


def later(events, by_ns):
    return Events(events.t_ns + by_ns, events.x, events.y, events.p)


WRITERS = {
    "evt2.raw": write_evt2,
    "evt3.RAW": write_evt3,
    "genx320.raw": write_evt21,
    "imx636.raw": lambda path, e: write_evt21(path, e, "% evt 2.1\n", legacy=True),
    "events_td.dat": write_dat,
    "v2e.aedat": write_aedat2,
    "events.txt": write_text,
    "v2e.h5": lambda path, e: write_hdf5(path, events=np.column_stack(columns(e)).astype("u4")),
    "metavision.hdf5": lambda path, e: write_hdf5(path, **{"CD/events": records(e, "t,x,y,p")}),
    "dv.npy": lambda path, e: np.save(path, records(e, "timestamp,X,Y,polarity")),
    "records.npz": lambda path, e: np.savez(path, event_data=records(e, "ts,x,y,on"), label=3),
    "events.h5": write_dsec,
    "data.hdf5": write_mvsec,
    "rows.npy": lambda path, e: np.save(path, np.column_stack(columns(e))),
    "floats.npy": lambda path, e: np.save(path, np.array(columns(e), float).T),
    "fields.npy": lambda path, e: np.save(
        path, np.rec.fromarrays(columns(e)[::-1], names="p,y,x,t")
    ),
    "arrays.npz": lambda path, e: np.savez_compressed(
        path, **dict(zip("txyp", columns(e), strict=True))
    ),
}


@pytest.fixture(params=WRITERS)
def path(request, tmp_path):
    WRITERS[request.param](tmp_path / request.param, EVENTS)
    return tmp_path / request.param


def test_a_file_gives_its_events_and_so_does_its_bag(path, capsys):
    assert same_items(open_recording(path, sensor=SIZE), [EVENTS])
    command = ["convert", str(path), str(path.parent / "bag"), "--sensor", "64 X 48"]
    assert main(command) == 0
    assert main(command) == 1
    assert "exists already" in capsys.readouterr().err
    assert same_items(open_recording(path.parent / "bag"), [EVENTS])


def test_a_size_that_is_too_small_is_named_and_leaves_no_bag(path, capsys):
    assert main(["convert", str(path), str(path.parent / "bag"), "--sensor=48x64"]) == 1
    assert "past a sensor of 48x64" in capsys.readouterr().err
    assert list(path.parent.iterdir()) == [path]


def test_an_empty_file_is_named(path):
    path.write_bytes(b"")
    with pytest.raises(RecordingError, match=path.name):
        open_recording(path, sensor=SIZE)


@pytest.mark.parametrize(
    ("name", "size"),
    [
        ("evt2.raw", 8),
        ("imx636.raw", 16),
        ("v2e.aedat", 8),
        ("evt3.RAW", 8),
        ("events_td.dat", 8),
        ("rows.npy", 32),
        ("fields.npy", 32),
    ],
)
def test_a_file_that_is_cut_short_gives_its_whole_events(name, size, tmp_path, caplog):
    WRITERS[name](path := tmp_path / name, EVENTS)
    path.write_bytes(path.read_bytes()[: -1000 * size + 1])
    assert same_items(open_recording(path, sensor=SIZE), [EVENTS[:-1000]])
    assert caplog.text.count(f"{name} is cut short") == 1


def test_hdf5_columns_of_different_lengths_give_the_whole_events(tmp_path, caplog):
    with h5py.File(tmp_path / "events.h5", "w") as file:
        for name, column in zip("txyp", columns(EVENTS), strict=True):
            file[f"events/{name}"] = column[:-9] if name == "p" else column
    assert same_items(open_recording(tmp_path / "events.h5", sensor=SIZE), [EVENTS[:-9]])
    assert "different lengths" in caplog.text


def test_a_file_knows_its_length_and_can_start_later(path):
    recording = open_recording(path, sensor=SIZE)
    assert recording.duration_ns == EVENTS.t_ns[-1] - EVENTS.t_ns[0]
    later = Events.join(list(recording.since(380 * MS)))
    assert later.t_ns[0] <= 380 * MS
    assert same_items([later], [EVENTS[-len(later) :]])


@pytest.mark.parametrize("name", WRITERS)
def test_events_that_are_slightly_out_of_order_are_read_as_they_are(name, tmp_path):
    jitter_ns = np.random.default_rng(0).integers(2000, size=len(EVENTS)) * 1000
    events = later(EVENTS, jitter_ns * (np.arange(len(EVENTS)) > 0))
    WRITERS[name](tmp_path / name, events)
    assert same_items(open_recording(tmp_path / name, sensor=SIZE), [events])


@pytest.mark.parametrize("name", WRITERS)
def test_an_event_off_the_sensor_is_dropped_and_counted(name, tmp_path):
    events = EVENTS.copy()
    events.x[500] = 999
    WRITERS[name](tmp_path / name, events)
    recording = open_recording(tmp_path / name, sensor=SIZE)
    assert same_items(recording, [EVENTS[:500], EVENTS[501:]])
    assert recording.counters.faults() == {"outside_events": 1}


def test_a_size_that_cuts_off_a_quiet_part_of_the_scene_is_told_from_damage(tmp_path):
    events = EVENTS.copy()
    events.x[::200] = 9999
    write_dat(tmp_path / "damaged.dat", events)
    recording = open_recording(tmp_path / "damaged.dat", sensor=SIZE)
    assert sum(map(len, recording)) == len(EVENTS) - len(EVENTS[::200])
    events.x[::200] = EVENTS.x[::200] + 64
    write_dat(tmp_path / "wider.dat", events)
    with pytest.raises(RecordingError, match="past a sensor of 64x48"):
        list(open_recording(tmp_path / "wider.dat", sensor=SIZE))


@pytest.mark.parametrize("time", [-5, 1e30, np.nan])
def test_a_value_that_is_no_time_is_dropped_and_counted(time, tmp_path):
    rows = np.array(columns(EVENTS), float).T
    rows[500, 0] = time
    np.save(tmp_path / "events.npy", rows)
    recording = open_recording(tmp_path / "events.npy", sensor=SIZE)
    assert same_items(recording, [EVENTS[:500], EVENTS[501:]])
    assert recording.counters.faults() == {"stray_events": 1}


@pytest.mark.parametrize(("write", "usual"), [(write_dsec, (640, 480)), (write_mvsec, (346, 260))])
def test_a_datasets_usual_size_is_taken_only_if_the_events_fill_it(write, usual, tmp_path):
    write(path := tmp_path / "events.h5", random_events(1, 100, 200, usual))
    recording = open_recording(path)
    assert (recording.width, recording.height) == usual
    for other in (240, 180), (1280, 720):
        write(path, random_events(1, 100, 200, other))
        with pytest.raises(RecordingError, match="--sensor"):
            open_recording(path)


@pytest.mark.parametrize(
    "name", ["evt2.raw", "evt3.RAW", "events_td.dat", "rows.npy", "arrays.npz"]
)
def test_a_file_without_a_size_asks_for_it(name, tmp_path):
    WRITERS[name](tmp_path / name, EVENTS[:9])
    with pytest.raises(RecordingError, match="--sensor 640x480"):
        open_recording(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "header"),
    [
        ("evt3.RAW", "% evt 3.0\r\n% geometry 64x48\r\n% end\r\n"),
        ("evt3.RAW", "% format EVT3;height=48;width=64\n% place Zürich\n% end\n"),
        ("events_td.dat", "% Height 48\n% Width 64\n"),
    ],
)
def test_a_header_gives_the_size_and_another_is_refused(name, header, tmp_path):
    WRITERS[name](tmp_path / name, EVENTS[:9], header)
    recording = open_recording(tmp_path / name)
    assert (recording.width, recording.height) == SIZE
    assert same_items(recording, [EVENTS[:9]])
    with pytest.raises(RecordingError, match="64x48, not 640x480"):
        open_recording(tmp_path / name, sensor=(640, 480))


def test_another_encoding_is_named(tmp_path):
    write_evt2(tmp_path / "new.raw", EVENTS[:9], "% evt 4.0\n")
    with pytest.raises(RecordingError, match="names EVT4"):
        open_recording(tmp_path / "new.raw", sensor=SIZE)


@pytest.mark.parametrize(
    ("name", "bits"),
    [("evt2.raw", 34), ("genx320.raw", 34), ("events_td.dat", 32), ("v2e.aedat", 32)],
)
def test_time_goes_on_where_its_counter_wraps(name, bits, tmp_path):
    events = later(EVENTS, (1000 << bits) - 200 * MS)
    WRITERS[name](tmp_path / name, events)
    assert same_items(open_recording(tmp_path / name, sensor=SIZE), [events])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda rows: rows[:, [1, 2, 0, 3]], "the order must be t, x, y, p"),
        (lambda rows: rows[:, [0, 3, 1, 2]], "polarities"),
        (lambda rows: rows / [1e6, 1, 1, 1], "may be seconds"),
        (lambda rows: rows + np.array([EPOCH, 0, 0, 0]), "cannot be us"),
        (lambda rows: np.random.default_rng(0).permutation(rows * [9, 1, 1, 1]), "out of order"),
        (lambda rows: np.rec.fromarrays(rows.T, names="a,x,y,p"), "not a, x, y, p"),
        (lambda rows: rows.T, "must have the columns"),
        (lambda rows: rows.astype(object), "objects"),
    ],
)
def test_an_array_of_another_layout_is_refused_with_the_cause(change, cause, tmp_path):
    np.save(tmp_path / "events.npy", change(np.column_stack(columns(EVENTS[:999]))))
    with pytest.raises(RecordingError, match=cause):
        open_recording(tmp_path / "events.npy", sensor=SIZE)


def test_mvsec_asks_which_camera_and_gives_its_frames_among_its_events(tmp_path):
    events, path = later(EVENTS, EPOCH), tmp_path / "outdoor_day1_data.hdf5"
    frames = [Frame(EPOCH + i * 3 * MS, np.full((48, 64), i, np.uint8)) for i in range(136)]
    write_mvsec(path, events, frames, ("left", "right"))
    with pytest.raises(RecordingError, match="one of: davis/left, davis/right"):
        open_recording(path)
    assert not frames_of(open_recording(path, "/davis/right", ""))
    assert main(["convert", str(path), str(tmp_path / "bag"), "--events-topic=davis/left"]) == 0
    for recording in open_recording(path, "davis/left"), open_recording(tmp_path / "bag"):
        assert same_items(recording, [events, *frames])
        times = np.hstack([item.t_ns for item in recording])
        assert (np.diff(times) >= 0).all()


def test_v2es_frames_come_with_its_events_and_give_the_size(tmp_path):
    frames = [Frame(i * 90 * MS, np.full((48, 64), i, np.uint8)) for i in range(4)]
    stored = {"frame": [f.pixels for f in frames], "frame_ts": [f.t_ns // 1000 for f in frames]}
    write_hdf5(tmp_path / "v2e.h5", events=np.column_stack(columns(EVENTS)), **stored)
    assert same_items(open_recording(tmp_path / "v2e.h5"), [EVENTS, *frames])


def compressible_events():
    """Three chunks of 300 that ECF packs in its three ways, with long runs and long steps."""
    i = np.arange(870)
    t_us = np.cumsum(np.where(i % 100 < 20, 0, i * i % 41)) + (i > 450) * 70_000 + 10**6
    x, y = np.where(i < 600, i * 419 % 1280, i * 2 % 1280), np.where(i < 300, i * 7 % 720, i // 40)
    return Events(t_us * 1000, x, y, np.where(i < 740, i // 3 % 2, 1))


def test_metavisions_compression_is_unpacked_and_its_damage_is_named(tmp_path):
    """The file was made from these events by Prophesee's own encoder."""
    path = shutil.copy(ROOT / "test/recordings/ecf.hdf5", tmp_path)
    recording = open_recording(path)
    assert (recording.width, recording.height) == (1280, 720)
    assert same_items(recording, [compressible_events()])
    with h5py.File(path, "r+") as file:
        events = file["CD/events"].id
        events.write_direct_chunk((600,), events.read_direct_chunk((600,))[1][:-9])
    with pytest.raises(RecordingError, match="compressed events is damaged"):
        list(open_recording(path))


def test_a_jaer_file_names_its_chip_and_only_its_events_are_read(tmp_path):
    events = random_events(1, 50, size=(346, 260))
    events.y[0] = 259 - 140  # its first byte is a #
    header = "# AEChip: eu.seebetter.ini.chips.davis.Davis346red\r\n"
    write_aedat2(path := tmp_path / "a.aedat", events, header, (346, 260))
    frame_sample, trigger = (1 << 31 | 5 << 12, 60_000), (1 << 10 | 2, 60_000)
    path.write_bytes(path.read_bytes() + np.array([frame_sample, trigger], ">u4").tobytes())
    assert same_items(open_recording(path), [events])
    header = b"#!AER-DAT2.0\r\n# AEChip: ch.unizh.ini.jaer.chip.retina.DVS128\r\n"
    path.write_bytes(header + np.array([7 << 8 | 3 << 1, 99], ">u4").tobytes())
    assert same_items(open_recording(path), [Events([99_000], [124], [120], [1])])
    path.write_bytes(b"#!AER-DAT3.1\r\n")
    with pytest.raises(RecordingError, match="version 2 or 4"):
        open_recording(path)


@pytest.mark.parametrize(
    "name",
    ["evt2.raw", "v2e.aedat", "events.h5", "v2e.h5", "rows.npy", "arrays.npz", "events.txt"],
)
def test_memory_does_not_grow_with_the_file(name, tmp_path):
    peaks = []
    for duration_ms in (1000, 4000):
        WRITERS[name](tmp_path / name, random_events(1, duration_ms))
        open_recording(tmp_path / name, sensor=SIZE)  # the reader is imported
        tracemalloc.start()
        assert sum(map(len, open_recording(tmp_path / name, sensor=SIZE))) > duration_ms * 19
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]
