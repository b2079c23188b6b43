"""Real recordings against the figures of independent decoders."""

import pytest
from support import events_of, frames_of, outside, same_items

from hmnet_ros.cli.main import main
from hmnet_ros.events import Events
from hmnet_ros.recordings import open_recording

# Count; sums of x, y and p; first and last time.
ROAD = (78830, 14861513, 15061593, 41257, 1589163147368868000, 1589163149728813000)
EVT3 = (343474, 116731888, 80879209, 125183, 7139845000, 9218023000)
EVENTS = {
    "davis346_road.aedat4": ROAD,
    "derived_road_libcaer_cmp": ROAD,
    "derived_road_dvs_msgs_ros1.bag": ROAD,
    "davis346_lab.aedat4": (
        117667,
        17676033,
        10498046,
        72363,
        1633953690975950000,
        1633953691105949000,
    ),
    "davis346_tags_libcaer_cmp": (
        571266,
        118469679,
        78763572,
        211043,
        1744227144732712000,
        1744227145732708000,
    ),
    "vga_libcaer_rollover": (
        334331,
        111651612,
        82801007,
        181908,
        1702309120762236018,
        1702309122762222018,
    ),
    "vga_evt3": EVT3,
    "vga_evt3_ros1.bag": EVT3,
    "synthetic_mono": (100, 34450, 26450, 50, 0, 99000),
}
# Files that do not give their sensor's size: that size, and the same figures in microseconds.
BARE = {
    "hd_evt3_driving.raw": ((1280, 720), 219596, 159113225, 85638051, 115532, 11718656, 11727457),
    "vga_evt2_sparks.raw": ((640, 480), 521252, 128979953, 216346680, 185861, 913716224, 913812095),
    "ncars_sample.dat": ((78, 42), 2009, 93457, 40463, 1350, 0, 99952),
}
for name, *sums, first_us, span_us in [
    ("test_frame0000000", 79934, 16217141, 10865737, 36627, 1672932172785744, 40000),
    ("test_frame0000010", 24226, 4392293, 2568932, 11920, 1672932173345743, 40001),
    ("test_frame0000062", 61376, 9655199, 7958626, 30737, 1672932175905746, 40000),
    ("train_frame0017525", 2498, 434315, 426067, 1047, 1677325148906694, 39981),
    ("val_frame0001566", 17691, 2212788, 2382397, 14785, 1674050002090794, 40001),
]:
    BARE[f"pedro/{name}.npy"] = ((346, 260), *sums, first_us, first_us + span_us)
EVENTS |= {name: (*row[1:5], row[5] * 1000, row[6] * 1000) for name, row in BARE.items()}
# Count; first and last time; sum of pixels.
FRAMES = {
    name: (59, 1589163147365215000, 1589163149685216000, 409067057)
    for name in EVENTS
    if "road" in name
}
FRAMES["davis346_lab.aedat4"] = (3, 1633953690978904000, 1633953691058904000, 13809230)
TIME_SUMS = {
    "davis346_tags_libcaer_cmp": (335555680277 * 1000 + 571266 * 1744227144732712000) % 2**64,
    "vga_libcaer_rollover": 15762826572202229126,
    "synthetic_mono": 4950000,
}


def opened(name):
    return open_recording(outside(f"recordings/{name}"), sensor=BARE.get(name, [None])[0])


@pytest.mark.parametrize("name", EVENTS)
def test_survives_conversion_event_for_event(name, tmp_path):
    source = opened(name)
    size = f"--sensor={source.width}x{source.height}"
    assert main(["convert", str(source.path), str(tmp_path / "bag"), size]) == 0
    bag = open_recording(tmp_path / "bag")
    assert (bag.width, bag.height, bag.topics) == (source.width, source.height, source.topics)
    assert same_items(bag, source)
    assert bag.counters.faults() == {}


@pytest.mark.parametrize("name", EVENTS)
def test_decodes_to_the_known_figures_in_time_order(name):
    recording = opened(name)
    items = list(recording)
    e, frames = events_of(items), frames_of(items)
    assert (len(e), e.x.sum(), e.y.sum(), e.p.sum(), e.t_ns[0], e.t_ns[-1]) == EVENTS[name]
    if name in TIME_SUMS:
        assert sum(e.t_ns.tolist()) % 2**64 == TIME_SUMS[name]
    pixels = sum(int(frame.pixels.sum()) for frame in frames)
    assert (
        (len(frames), frames[0].t_ns, frames[-1].t_ns, pixels) if frames else None
    ) == FRAMES.get(name)
    times = [t for i in items for t in (i.t_ns.tolist() if isinstance(i, Events) else [i.t_ns])]
    assert times == sorted(times)
    assert recording.counters.faults() == {}


@pytest.mark.parametrize(
    "name",
    ["davis346_lab.aedat4", "vga_evt3_ros1.bag", "davis346_tags_libcaer_cmp/test_events_2_0.mcap"],
)
def test_a_truncated_file_gives_its_start_and_is_named(name, tmp_path, caplog):
    source = outside(f"recordings/{name}")
    (tmp_path / source.name).write_bytes(source.read_bytes()[:600_000])
    events = events_of(open_recording(tmp_path / source.name))
    assert len(events) > 20_000
    assert same_items([events], [events_of(open_recording(source))[: len(events)]])
    assert f"{source.name} has no index" in caplog.text
