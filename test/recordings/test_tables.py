"""Text files, as datasets, simulators and spreadsheets write them."""

import cv2
import numpy as np
import pytest
from file_writers import write_text
from support import EPOCH, random_events, same_items

from hmnet_ros.errors import RecordingError
from hmnet_ros.events import MS, Events, Frame
from hmnet_ros.recordings import open_recording

SIZE = (64, 48)
EVENTS = random_events(0, 10)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "events.csv"


@pytest.mark.parametrize(
    ("header", "line"),
    [
        ("#!events.txt\n# Format is time (float s), x, y, polarity\n", "{s} {x} {y} {p} 1\n"),
        ("\ufefft,x,y,p\r\n", "{t},{x},{y},{p}\r\n"),
        ("Road, 3 May\r\r,,,\rPolarity,Y,X,Timestamp,note\r", '{on},{y},{x},{t},"a, b"\r'),
        (",x_pos,y_pos,pol,time_s\n", "7, {x}.0, {y}.0, {p}, {s:e},\n"),
        ("sep=;\nTime (µs);x;y;on\n", '"{t}";"{x}";"{y}";"{p}"\n;;;\n'),
        ("# y x t [us] p\n", "{y}  {x}\t{t} {p} \n \n"),
        ("t,x@64,y@48,on\n", "{t},{x},{y},{p}\n"),
        ("%geometry:64,48\n", "{x},{y},{p},{t}\n"),
        ("t,x,y,p\nns,px,px,\n", "{t}000,{x},{y},{p}\n"),
    ],
)
def test_each_dialect_gives_the_same_events(header, line, path):
    write_text(path, EVENTS, line, header)
    assert same_items(open_recording(path, sensor=SIZE), [EVENTS])


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
@pytest.mark.parametrize("line", ["{s:.6f};{x};{y};{p}\n", "{s:.6f}\t{x}\t{y}\t{p}\n"])
def test_a_spreadsheets_decimal_commas_and_encodings_are_read(encoding, line, path):
    write_text(path, EVENTS, line, "Straße\n")
    path.write_text(path.read_text("utf-8").replace(".", ","), encoding)
    assert same_items(open_recording(path, sensor=SIZE), [EVENTS])


def test_unix_times_keep_every_nanosecond(path):
    path.write_text(f"64 48\nt_ns x y p\n{EPOCH + 1} 3 4 -1\n{EPOCH + 2} 5 6 1")
    assert same_items(
        open_recording(path), [Events([EPOCH + 1, EPOCH + 2], [3, 5], [4, 6], [0, 1])]
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("t,x,y,p\nn/a,1,2,1\n5,1,2,1\n", "line 2 must have a number for t, not 'n/a'"),
        ("t;x;y;p\n999;1;2;1\n1.001;1;2;1\n", "1.001 may have a thousands separator"),
        ("t,x,y,p\n#REF!,1,2,TRUE\n5,1,2,TRUE\n", "line 2 must have a number for t"),
        ("1 1 2 1\n" * 2000 + "5 1 2\n6 1 2 1\n", "line 2001 must have a number for p"),
        ("Zeit;Zeile;Spalte;Art\n5;1;2;1\n", "not Zeit, Zeile, Spalte, Art"),
        ("t,x,y,p\n", "no lines with the numbers"),
        ("1.58916E+15,1,2,1\n" * 3, "spreadsheet has rounded its times"),
        ("5,1.5,2,1\n", "whole pixels"),
    ],
    ids=range(8),
)
def test_a_table_that_cannot_be_read_is_refused_with_the_cause(text, cause, path):
    path.write_text(text)
    with pytest.raises(RecordingError, match=cause):
        list(open_recording(path, sensor=SIZE, time_unit="us"))


def test_milliseconds_are_asked_for(path):
    events = random_events(0, 100, 100, (346, 260))
    path.write_text("".join(f"{t / MS},{i % 346},{i % 259},1\n" for i, t in enumerate(events.t_ns)))
    with pytest.raises(RecordingError, match="--time-unit"):
        open_recording(path, sensor=(346, 260))
    (read,) = open_recording(path, sensor=(346, 260), time_unit="ms")
    assert (read.t_ns == events.t_ns).all()


def test_a_last_line_that_is_cut_short_is_named_and_left_out(path, caplog):
    write_text(path, EVENTS)
    path.write_bytes(path.read_bytes()[:-4])
    assert same_items(open_recording(path, sensor=SIZE), [EVENTS[:-1]])
    assert "cut short" in caplog.text


def test_the_event_camera_datasets_frames_come_with_its_events_and_give_the_size(tmp_path):
    frame = Frame(4 * MS, np.full((48, 64), 9, np.uint8))
    write_text(tmp_path / "events.txt", EVENTS, "{s:.9f} {x} {y} {p}\n")
    cv2.imwrite(str(tmp_path / "frame_0.png"), frame.pixels)
    (tmp_path / "images.txt").write_text("0.004000000 frame_0.png\n")
    assert same_items(open_recording(tmp_path / "events.txt"), [EVENTS, frame])
