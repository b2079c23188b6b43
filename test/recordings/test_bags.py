import numpy as np
import pytest
from rosbags import rosbag1, rosbag2
from support import events_of, frames_of, random_events, rows, split

from hmnet_ros.errors import RecordingError
from hmnet_ros.events import MS, Events, Frame
from hmnet_ros.events.messages import EVENT_PACKET, IMAGE, Message, typestore
from hmnet_ros.recordings import open_recording
from hmnet_ros.recordings.bags import write_bag
from hmnet_ros.recordings.recording import DRIVER_TOPICS, Topic, as_deliveries

EVENTS = random_events(1000, 1100)
FRAME = Frame(1033 * MS, np.full((48, 64), 7, np.uint8))
DELIVERIES = list(as_deliveries([*split(EVENTS, 5), FRAME], 64, 48))


def write(path, storage):
    ros1 = storage == "ros1"
    plugin = rosbag2.StoragePlugin.MCAP if storage == "mcap" else rosbag2.StoragePlugin.SQLITE3
    with (
        rosbag1.Writer(path)
        if ros1
        else rosbag2.Writer(path, version=9, storage_plugin=plugin) as writer
    ):
        store = typestore("ros1" if ros1 else "cdr")
        connections = {
            t.name: writer.add_connection(t.name, t.type, typestore=store) for t in DRIVER_TOPICS
        }
        for arrival_ns, topic, message in DELIVERIES:
            data = typestore().cdr_to_ros1(message.data, message.type) if ros1 else message.data
            writer.write(connections[topic], arrival_ns, data)
    return path


@pytest.mark.parametrize(("name", "storage"), [("a", "sqlite"), ("b", "mcap"), ("c.bag", "ros1")])
def test_each_storage_yields_its_contents_in_time_order_and_again(name, storage, tmp_path):
    recording = open_recording(write(tmp_path / name, storage))
    assert (recording.width, recording.height) == (64, 48)
    for items in (list(recording), list(recording)):
        assert rows(events_of(items)) == rows(EVENTS)
        (place,) = [i for i, item in enumerate(items) if not isinstance(item, Events)]
        assert (
            items[place - 1].t_ns[-1] < items[place].t_ns == FRAME.t_ns <= items[place + 1].t_ns[0]
        )


def test_a_stereo_bag_asks_which_camera_and_finds_its_frames(tmp_path):
    sides = ("/left", "/right")
    topics = [Topic(side + t.name, t.type, True, 10) for side in sides for t in DRIVER_TOPICS]
    write_bag(
        tmp_path / "bag",
        topics,
        [d._replace(topic=side + d.topic) for d in DELIVERIES for side in sides],
    )
    with pytest.raises(RecordingError, match=r"several cameras.*/left/event_camera/events, /right"):
        open_recording(tmp_path / "bag")
    right = open_recording(tmp_path / "bag", events_topic="/right/event_camera/events")
    assert right.topics[1][:2] == ("/right/event_camera/image_raw", IMAGE)
    assert frames_of(open_recording(tmp_path / "bag", right.topics[0].name, image_topic="")) == []


def test_a_bad_message_is_counted_and_the_rest_is_read(tmp_path, caplog):
    bad = DELIVERIES[0]._replace(message=Message(EVENT_PACKET, b"\0\1\0\0junk"))
    write_bag(tmp_path / "bag", DRIVER_TOPICS, [bad, *DELIVERIES])
    recording = open_recording(tmp_path / "bag")
    assert rows(events_of(recording)) == rows(EVENTS)
    assert recording.counters.faults() == {"bad_messages": 1}
    assert "not a whole" in caplog.text


def test_a_bag_without_events_names_its_topics(tmp_path):
    write_bag(tmp_path / "bag", DRIVER_TOPICS, DELIVERIES[-1:])
    with pytest.raises(RecordingError, match=r"no event topic.*image_raw"):
        open_recording(tmp_path / "bag")


@pytest.mark.parametrize("name", ["a.aedat4", "a.bag", "a.mcap", "a.db3", "metadata.yaml", "a.txt"])
@pytest.mark.parametrize("content", [b"", b"junk" * 100])
def test_junk_is_refused_in_one_line(name, content, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(RecordingError, match=rf"\A{tmp_path}.*\Z"):
        open_recording(tmp_path / name)
