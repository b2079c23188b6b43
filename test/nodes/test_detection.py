"""The node in a process of its own, fed through real DDS."""

import json
import subprocess
import sys

import cv2
import numpy as np
import pytest
from support import events_of, frames_of, outside, run_all, same_results, split

pytest.importorskip("rclpy")

from nodes.harness import QUEUE, call, collect, replay_through_node, running_node
from rcl_interfaces.srv import DescribeParameters
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import Image
from support import serialised
from vision_msgs.msg import LabelInfo

from hmnet_ros.cli.main import main
from hmnet_ros.events import MS, Frame
from hmnet_ros.events import messages as wire
from hmnet_ros.inference import Detections, Perceiver
from hmnet_ros.models.zoo import load_model
from hmnet_ros.nodes.core.interfaces import CANNOT_START
from hmnet_ros.nodes.core.replay import TO_NODE, node_arguments, started
from hmnet_ros.recordings import open_recording
from hmnet_ros.recordings.recording import BagMessage, BagTopic
from hmnet_ros.recordings.storage.writer import write_bag

pytestmark = [pytest.mark.usefixtures("ros"), pytest.mark.realtime]
CLASSES = load_model("det-nano").spec.classes


def hmnet_run(recording, folder, *options):
    assert (
        main(["run", str(recording), "--no-video", "--device=cpu", "-o", str(folder), *options])
        == 0
    )
    lines = map(json.loads, (folder / "detections.jsonl").read_text().splitlines())
    # The last window is closed only by the end of the file, which a node never sees.
    return [
        Detections(
            r["t_ns"],
            np.reshape(r["boxes"], (-1, 4)),
            np.array(r["scores"]),
            np.array(r["class_ids"]),
            np.array(r["track_ids"]),
        )
        for r in lines
    ][:-1]


@pytest.fixture(scope="module")
def offline(drive, tmp_path_factory):
    return hmnet_run(drive, tmp_path_factory.mktemp("run"), "--model=det-nano")


def repack(drive, path, type_name, pieces):
    """The same stream in other messages: cut at random, and with compressed frames."""
    items, entries = list(open_recording(drive)), []
    for seq, events in enumerate(e for e in split(events_of(items), pieces) if len(e)):
        header = wire.Header(int(events.t_ns[0]), "camera")
        if type_name == wire.EVENT_PACKET:
            message = wire.event_packet(events, header, 346, 260, seq)
        else:
            message = wire.event_array(events, header, 346, 260)
        entries.append(BagMessage(int(events.t_ns[-1]), "/e", message))
    for frame in frames_of(items):
        png = cv2.imencode(".png", frame.pixels)[1].ravel()
        message = serialised(wire.COMPRESSED_IMAGE, wire.Header(frame.t_ns, "camera"), "png", png)
        entries.append(BagMessage(frame.t_ns - 100 * MS, "/i", message))
    topics = [
        BagTopic("/e", type_name, False, 1000),
        BagTopic("/i", wire.COMPRESSED_IMAGE, True, 10),
    ]
    write_bag(path, topics, sorted(entries, key=lambda entry: entry.arrival_ns))
    return path


def test_the_node_publishes_what_hmnet_run_writes_with_capture_stamps(drive, offline):
    output = replay_through_node("detection", [str(drive), "--rate=0.25"], QUEUE)
    results = output.results(CLASSES)
    assert output.counters.faults() == {}
    assert sum(len(result.boxes) for result in results) > len(results)
    assert same_results(results, offline, 1e-3)
    assert [r.track_ids.tolist() for r in results] == [r.track_ids.tolist() for r in offline]
    assert output.stats.clock_offset_ns == 0
    assert [result.t_ns for result in results] == [result.t_ns for result in offline]
    assert {message.header.frame_id for message in output.messages} == {"camera"}


@pytest.mark.parametrize(
    ("type_name", "pieces"), [(wire.EVENT_PACKET, 500), (wire.EVENT_ARRAY, 60)]
)
def test_message_types_and_packet_boundaries_change_nothing(
    drive, offline, tmp_path, type_name, pieces
):
    bag = repack(drive, tmp_path / "bag", type_name, pieces)
    output = replay_through_node("detection", [str(bag), "--rate=0.5", "--image-topic=/i"], QUEUE)
    assert output.counters.faults() == {}
    assert same_results(output.results(CLASSES), offline, 1e-3)


@pytest.mark.parametrize("name", ["derived_road_libcaer_cmp", "derived_road_dvs_msgs_ros1.bag"])
def test_a_real_recording_gives_the_same_boxes_as_either_type(name, tmp_path):
    output = replay_through_node(
        "detection", [str(outside(f"recordings/{name}")), "--rate=0.5"], QUEUE
    )
    assert output.counters.faults() == {}
    assert same_results(
        output.results(CLASSES),
        hmnet_run(outside("recordings/davis346_road.aedat4"), tmp_path),
        1e-3,
    )


def test_without_frames_the_node_runs_on_with_other_boxes(drive, offline):
    results = replay_through_node("detection", [str(drive), "--image-topic="], QUEUE).results(
        CLASSES
    )
    events = (item for item in open_recording(drive) if not isinstance(item, Frame))
    assert same_results(
        results, run_all(Perceiver("det-nano", 346, 260, device="cpu"), events)[:-1], 1e-3
    )
    assert not same_results(results, offline, 0.1)


def test_a_looping_bag_resets_the_node_which_draws_and_describes_itself(drive):
    with running_node(
        "detection", use_sim_time=True, publish_rate=50, expected_width=64
    ) as listener:
        pictures = collect(listener, Image, "/hmnet_detection/debug/image")
        with started(
            "hmnet_ros.cli",
            "play",
            str(drive),
            "--loop",
            "--clock",
            "--follow=/hmnet_detection/stats",
            *TO_NODE,
        ):
            listener.wait(
                lambda: (
                    listener.stats and listener.stats.resets >= 2 and not listener.stats.warming_up
                ),
                120,
            )
        latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        infos = collect(listener, LabelInfo, "/hmnet_detection/label_info", latched)
        listener.wait(lambda: infos and pictures, 30)
        (rate,) = call(
            listener, DescribeParameters, "describe_parameters", names=["publish_rate"]
        ).descriptors
        output = listener.finish()

    sent = output.stats.messages + output.stats.lost_packets
    # A loop has 160 packets, and about 11 more confirm its jump.
    assert (sent - 13) // 160 <= output.stats.resets <= (sent - 1) // 160
    assert set(np.diff([result.t_ns for result in output.results(CLASSES)[:30]])) == {20 * MS}
    assert tuple(each.class_name for each in infos[0].class_map) == CLASSES
    assert (pictures[0].encoding, pictures[0].width, len(pictures[0].data)) == (
        "rgb8",
        692,
        692 * 520 * 3,
    )
    assert rate.floating_point_range[0].to_value == 200


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ({"overload": "panic"}, "overload must be one of drop, queue, not 'panic'"),
        ({"score_threshold": 7}, "score_threshold must be a number from 0 to 1"),
        ({"model": "absent.safetensors"}, "neither a file"),
        ({"qos_overrides./events.subscription.reliability": "sure"}, "reliability`: `sure`"),
        ({"device": "cuda:99"}, "set device to cpu"),
        ({"model": "seg-nano"}, "a model for segmentation, not for detection"),
    ],
)
def test_a_bad_start_is_one_line_and_a_failure(parameters, cause):
    command = [sys.executable, "-m", "hmnet_ros.nodes.detection", *node_arguments(parameters)]
    finished = subprocess.run(command, capture_output=True, text=True, timeout=120)
    (line,) = [line for line in finished.stderr.splitlines() if not line.startswith("[INFO]")]
    assert finished.returncode == CANNOT_START
    assert cause in line


def test_the_demo_leaves_a_video_and_a_summary(drive, tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hmnet_ros.cli", "demo", drive, "-o", tmp_path, "--rate=0.2"],
        check=True,
        timeout=180,
    )
    assert cv2.VideoCapture(str(tmp_path / "demo.mp4")).read()[1].shape == (536, 3 * 692, 3)
    assert (tmp_path / "latency.txt").read_text().count("20 frames") == 3
