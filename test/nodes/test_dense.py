"""The segmentation and depth nodes, each in a process of its own, fed through real DDS."""

import cv2
import numpy as np
import pytest
from support import EPOCH, events_of, frames_of, run_all, serialised, split

pytest.importorskip("rclpy")

from nodes.harness import QUEUE, collect, running_node
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import CameraInfo
from vision_msgs.msg import LabelInfo

from hmnet_ros.events import MS, Events, Frame
from hmnet_ros.events import messages as wire
from hmnet_ros.inference import Perceiver
from hmnet_ros.nodes.core.replay import TO_NODE, replay_through_node, started
from hmnet_ros.recordings import open_recording
from hmnet_ros.recordings.recording import BagMessage, BagTopic
from hmnet_ros.recordings.storage.writer import write_bag
from hmnet_ros.simulation.world.scene import SURFACES

pytestmark = [pytest.mark.usefixtures("ros"), pytest.mark.realtime]


def values(results):
    return np.array(
        [result.labels if hasattr(result, "labels") else result.depth_m for result in results]
    )


@pytest.mark.parametrize(
    ("task", "model", "name", "encoding"),
    [("segmentation", "seg-nano", "labels", "mono8"), ("depth", "depth-nano", "depth", "32FC1")],
)
def test_maps_come_with_stamps_frame_ids_and_calibration(task, model, name, encoding, drive):
    with running_node(task, model=model) as listener:
        infos = collect(listener, CameraInfo, f"/hmnet_{task}/{name}/camera_info")
        latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        legends = collect(listener, LabelInfo, f"/hmnet_{task}/labels/label_info", latched)
        with started("hmnet_ros.cli", "play", str(drive), "--rate=0.25", *TO_NODE) as player:
            listener.wait(lambda: player.poll() is not None, 120)
        output = listener.finish()

    expected = run_all(
        Perceiver(model, 346, 260, device="cpu", output_rate=20), open_recording(drive)
    )
    assert (output.counters.faults(), output.stats.steps, len(expected)) == ({}, 159, 14)
    assert np.array_equal(values(output.results(())), values(expected))
    for image, info, result in zip(output.messages, infos, expected, strict=True):
        assert image.header == info.header
        assert image.header.stamp.sec * 10**9 + image.header.stamp.nanosec == result.t_ns
        assert (image.header.frame_id, image.encoding) == ("camera", encoding)
        assert (image.width, image.height, image.step * 260) == (
            info.width,
            info.height,
            len(image.data),
        )
        assert info.k[0] == info.p[0] == 0.75 * 346
    names = [[each.class_name for each in legend.class_map] for legend in legends]
    assert names == ([list(SURFACES)] if task == "segmentation" else [])


@pytest.mark.parametrize("compressed", [False, True])
def test_another_cameras_frame_reaches_z3_once_on_its_cycle(compressed, drive, tmp_path):
    """The events are on a camera's counter, and the one large RGB frame on the host's clock."""
    items = list(open_recording(drive))
    events = events_of(items)
    start_ns = int(events.t_ns[0])
    events = Events(events.t_ns - start_ns, events.x, events.y, events.p)[::4]
    frame = Frame(202 * MS, np.dstack([frames_of(items)[5].pixels.repeat(3, 0).repeat(3, 1)] * 3))
    entries = []
    for seq, part in enumerate(part for part in split(events, 80) if len(part)):
        packet = wire.event_packet(
            part, wire.Header(EPOCH + int(part.t_ns[0]), "camera"), 346, 260, seq
        )
        entries.append(BagMessage(EPOCH + int(part.t_ns[-1]), "/events", packet))
    image = wire.image_message(Frame(EPOCH + frame.t_ns, frame.pixels), "rgb")
    if compressed:
        png = cv2.imencode(".png", frame.pixels)[1].ravel()
        image = serialised(
            wire.COMPRESSED_IMAGE, wire.Header(EPOCH + frame.t_ns, "rgb"), "png", png
        )
    entries.append(BagMessage(EPOCH + frame.t_ns, "/rgb", image))
    topics = [
        BagTopic("/events", wire.EVENT_PACKET, False, 1000),
        BagTopic("/rgb", image.type, True, 10),
    ]
    write_bag(tmp_path / "bag", topics, sorted(entries, key=lambda entry: entry.arrival_ns))

    parameters = QUEUE | {"model": "depth-nano", "publish_rate": 200}
    output = replay_through_node(
        "depth", [str(tmp_path / "bag"), "--rate=0.25", "--image-topic=/rgb"], parameters
    )
    perceiver = Perceiver("depth-nano", 346, 260, device="cpu")
    blind = values(run_all(perceiver, [events]))[:-1]
    perceiver.reset()
    live = values(output.results(()))
    assert np.array_equal(live, values(run_all(perceiver, [frame, events]))[:-1])
    assert (output.stats.frames, output.stats.frames_used, output.stats.clock_offset_ns) == (
        1,
        1,
        EPOCH,
    )
    # It belongs to step 40, is written in step 46, and shows from step 54 to the end.
    changed = 21 + np.flatnonzero((live != blind).any((1, 2)))
    assert changed.tolist() == list(range(54, 159))
