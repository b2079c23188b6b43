"""NumPy and HDF5 files do not state the unit of their times."""

import h5py
import numpy as np
import pytest
from file_writers import columns, write_dat
from support import EPOCH, random_events, same_items

from hmnet_ros.cli.main import main
from hmnet_ros.errors import RecordingError, SettingError
from hmnet_ros.events import Events
from hmnet_ros.recordings import open_recording

SIZE = (346, 260)
EVENTS = random_events(1, 400, 100, SIZE)


def save(path, t, events=EVENTS):
    arrays = dict(zip("txyp", [t, *columns(events)[1:]], strict=True))
    if path.suffix == ".npz":
        np.savez(path, **arrays)
    else:
        with h5py.File(path, "w") as file:
            file.update({f"events/{name}": column for name, column in arrays.items()})
    return path


@pytest.fixture(params=["events.npz", "events.h5"])
def path(request, tmp_path):
    return tmp_path / request.param


@pytest.mark.parametrize(
    ("unit", "t_ns", "stored"),
    [
        ("ns", EVENTS.t_ns, lambda t: t),
        ("ns", EVENTS.t_ns + np.arange(len(EVENTS)) // 7, lambda t: t.astype(np.uint64)),
        ("ns", EVENTS.t_ns + EPOCH, lambda t: t),
        ("ms", EVENTS.t_ns, lambda t: t / 1e6),
        ("s", EVENTS.t_ns, lambda t: (t / 1e9).astype(np.float32)),
        ("s", EVENTS.t_ns + EPOCH, lambda t: t / 1e9),
    ],
)
def test_another_unit_is_asked_for_and_then_read(unit, t_ns, stored, path):
    save(path, stored(t_ns))
    with pytest.raises(RecordingError, match="--time-unit"):
        open_recording(path, sensor=SIZE)
    recording = open_recording(path, sensor=SIZE, time_unit=unit)
    assert same_items(recording, [Events(t_ns, EVENTS.x, EVENTS.y, EVENTS.p)])


def test_whole_milliseconds_are_not_taken_for_microseconds(path, capsys):
    command = ["info", str(save(path, EVENTS.t_ns // 10**6)), "--sensor=346x260"]
    assert main(command) == 1
    assert "faster than a sensor's" in capsys.readouterr().err
    assert main([*command, "--time-unit=ms"]) == 0
    assert "0.398 s" in capsys.readouterr().out


def test_a_dense_simulation_in_nanoseconds_is_asked_for(path):
    events = random_events(0, 100_000, 5, SIZE)  # as numbers, 5 million a second for 0.1 s
    with pytest.raises(RecordingError, match="--time-unit"):
        open_recording(save(path, events.t_ns // 1000, events), sensor=SIZE)


def test_microseconds_that_start_quietly_need_no_unit(path):
    events = Events.join([random_events(0, 3000, 0.3, SIZE), random_events(3000, 3400, 100, SIZE)])
    assert same_items(open_recording(save(path, columns(events)[0], events), sensor=SIZE), [events])


@pytest.mark.parametrize(("unit", "unit_ns"), [(None, 1e3), ("us", 1e3), ("s", 1e9)])
def test_float32_cannot_hold_unix_times(unit, unit_ns, path):
    save(path, ((EVENTS.t_ns + EPOCH) / unit_ns).astype(np.float32))
    with pytest.raises(RecordingError, match="float32 cannot hold"):
        list(open_recording(path, sensor=SIZE, time_unit=unit))


def test_a_unit_is_refused_for_a_format_that_fixes_its_own(tmp_path):
    write_dat(tmp_path / "events.dat", EVENTS)
    with pytest.raises(SettingError, match="fixes its time unit"):
        open_recording(tmp_path / "events.dat", sensor=SIZE, time_unit="ns")
