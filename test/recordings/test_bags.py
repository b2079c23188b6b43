from contextlib import suppress

import numpy as np
import pytest
from file_writers import write_storage
from rosbags import rosbag2
from support import events_of, frames_of, random_events, rows, same_items, split

from hmnet_ros.cli.main import main
from hmnet_ros.errors import HmnetError, RecordingError
from hmnet_ros.events import MS, Events, Frame
from hmnet_ros.events.messages import EVENT_PACKET, IMAGE, Message, image_message
from hmnet_ros.recordings import open_recording
from hmnet_ros.recordings.recording import DRIVER_TOPICS, BagMessage, BagTopic, as_bag_messages
from hmnet_ros.recordings.storage.writer import BagWriter, write_bag

EVENTS = random_events(1000, 1100)
FRAME = Frame(1033 * MS, np.full((48, 64), 7, np.uint8))
BAG_MESSAGES = list(as_bag_messages([*split(EVENTS, 5), FRAME], 64, 48))


@pytest.mark.parametrize(("name", "storage"), [("a", "sqlite"), ("b", "mcap"), ("c.bag", "ros1")])
def test_each_storage_yields_its_contents_in_time_order_and_again(name, storage, tmp_path):
    recording = open_recording(write_storage(tmp_path / name, storage, BAG_MESSAGES))
    assert (recording.width, recording.height) == (64, 48)
    assert recording.duration_ns == pytest.approx(90 * MS, abs=10 * MS)
    for items in (list(recording), list(recording)):
        assert rows(events_of(items)) == rows(EVENTS)
        (place,) = [i for i, item in enumerate(items) if not isinstance(item, Events)]
        assert (
            items[place - 1].t_ns[-1] < items[place].t_ns == FRAME.t_ns <= items[place + 1].t_ns[0]
        )


def test_a_stereo_bag_asks_which_camera_and_finds_its_frames(tmp_path):
    sides = ("/left", "/right")
    topics = [BagTopic(side + t.name, t.type, True, 10) for side in sides for t in DRIVER_TOPICS]
    write_bag(
        tmp_path / "bag",
        topics,
        [d._replace(topic=side + d.topic) for d in BAG_MESSAGES for side in sides],
    )
    with pytest.raises(RecordingError, match=r"several cameras.*/left/event_camera/events, /right"):
        open_recording(tmp_path / "bag")
    right = open_recording(tmp_path / "bag", events_topic="/right/event_camera/events")
    assert right.topics[1][:2] == ("/right/event_camera/image_raw", IMAGE)
    assert frames_of(open_recording(tmp_path / "bag", right.topics[0].name, image_topic="")) == []


def bag_with_images(path, events_topic, image_topic, frame_id="camera", shape=(48, 64)):
    image = image_message(Frame(FRAME.t_ns, np.zeros(shape, np.uint8)), frame_id)
    events = [d._replace(topic=events_topic) for d in BAG_MESSAGES[:-1]]
    topics = [
        BagTopic(events_topic, EVENT_PACKET, True, 10),
        BagTopic(image_topic, IMAGE, True, 10),
    ]
    write_bag(path, topics, [*events, BAG_MESSAGES[-1]._replace(topic=image_topic, message=image)])
    return path


@pytest.mark.parametrize(
    ("events", "images", "about"),
    [
        ("/event_camera/events", "/event_camera/renderer/image_raw", {}),
        ("/event_camera/events", "/hmnet_detection/debug/image", {}),
        ("/event_camera/events", "/event_camera/image", {"shape": (48, 64, 3)}),
        ("/davis/left/events", "/davis/right/image_raw", {}),
        ("/davis/left/events", "/davis/left/depth_image_raw", {}),
        ("/dvs/events", "/dvs_rendering", {}),
        ("/events", "/image_raw", {"frame_id": "rear"}),
        ("/events", "/image_raw", {"frame_id": "", "shape": (480, 640)}),
    ],
)
def test_other_images_are_fused_only_when_named(events, images, about, tmp_path):
    recording = open_recording(bag_with_images(tmp_path / "bag", events, images, **about))
    assert frames_of(recording) == []
    assert recording.describe_input().endswith(f"set image_topic to one of: {images}")
    assert len(frames_of(open_recording(tmp_path / "bag", image_topic=images))) == 1


@pytest.mark.parametrize(
    ("events", "images"),
    [("/dvs/events", "/dvs/image_raw"), ("/events", "/frame"), ("/events", "/camera/image")],
)
@pytest.mark.parametrize("frame_id", ["", "camera"])
def test_each_drivers_own_frames_are_fused_and_named(events, images, frame_id, tmp_path, capsys):
    bag = bag_with_images(tmp_path / "bag", events, images, frame_id)
    assert main(["convert", str(bag), str(tmp_path / "copy")]) == 0
    assert f"events from {events} and frames from {images}" in capsys.readouterr().out
    assert len(frames_of(open_recording(tmp_path / "copy"))) == 1


@pytest.mark.parametrize("name", ["take#2", "day #1/bag", "what?/a?b", "a%20b", "50%/ü"])
@pytest.mark.parametrize(("storage", "suffix"), [("mcap", "mcap"), ("sqlite3", "db3")])
def test_any_path_holds_a_whole_bag(name, storage, suffix, tmp_path):
    write_bag(tmp_path / name, DRIVER_TOPICS, BAG_MESSAGES, storage)
    files = {path for path in tmp_path.rglob("*") if path.is_file()}
    bag = tmp_path / name
    assert files == {bag / "metadata.yaml", bag / f"{bag.name}.{suffix}"}
    assert same_items(open_recording(bag), [EVENTS, FRAME])


def test_any_installed_type_is_written_with_its_definition_even_if_the_writer_fails(tmp_path):
    pytest.importorskip("vision_msgs")
    topic = BagTopic("/boxes", "vision_msgs/msg/Detection3DArray", True, 1)
    with suppress(KeyboardInterrupt), BagWriter(tmp_path / "bag") as writer:
        writer.add_topic(topic, latched=True)
        for arrival_ms in (900, 899, 100, 110):
            writer.write(BagMessage(arrival_ms * MS, topic.name, Message(topic.type, b"\0\1\0\0")))
        raise KeyboardInterrupt
    with rosbag2.Reader(tmp_path / "bag") as reader:
        (connection,) = reader.connections
        assert [t_ns // MS for _, t_ns, _ in reader.messages()] == [900, 900, 900, 909]
    assert "MSG: vision_msgs/ObjectHypothesis" in connection.msgdef.data
    assert connection.ext.offered_qos_profiles[0].durability.name == "TRANSIENT_LOCAL"
    with pytest.raises(HmnetError, match="install its package"):
        write_bag(tmp_path / "other", [topic._replace(type="no_msgs/msg/None")], [])


def test_a_bad_message_is_counted_and_the_rest_is_read(tmp_path, caplog):
    bad = BAG_MESSAGES[0]._replace(message=Message(EVENT_PACKET, b"\0\1\0\0junk"))
    write_bag(tmp_path / "bag", DRIVER_TOPICS, [bad, *BAG_MESSAGES])
    recording = open_recording(tmp_path / "bag")
    assert rows(events_of(recording)) == rows(EVENTS)
    assert recording.counters.faults() == {"bad_messages": 1}
    assert "not a whole" in caplog.text


def test_a_bag_without_events_names_its_topics(tmp_path):
    write_bag(tmp_path / "bag", DRIVER_TOPICS, BAG_MESSAGES[-1:])
    with pytest.raises(RecordingError, match=r"no event topic.*image_raw"):
        open_recording(tmp_path / "bag")


@pytest.mark.parametrize("name", ["a.aedat4", "a.bag", "a.mcap", "a.db3", "metadata.yaml", "a.txt"])
@pytest.mark.parametrize("content", [b"", b"junk" * 100])
def test_junk_is_refused_in_one_line(name, content, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(RecordingError, match=rf"\A{tmp_path}.*\Z"):
        open_recording(tmp_path / name)
