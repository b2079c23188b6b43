"""The segmentation and depth nodes, alone and beside the detector, fed through real DDS."""

from contextlib import ExitStack, closing, contextmanager

import numpy as np
import pytest
from support import EPOCH, events_of, frames_of, run_all, same_results, split

pytest.importorskip("rclpy")

from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState
from nodes.harness import (
    NO_FRAMES,
    QUEUE,
    SMALL,
    Driver,
    Statuses,
    call,
    collect,
    replay_through_node,
    set_parameter,
)
from rcl_interfaces.srv import GetParameters
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import CameraInfo, Image, PointCloud2
from std_srvs.srv import Trigger
from vision_msgs.msg import LabelInfo
from visualization_msgs.msg import ImageMarker

from hmnet_ros.common.tasks import HMNET_TASKS
from hmnet_ros.events import MS, Events, Frame
from hmnet_ros.events import messages as wire
from hmnet_ros.inference import Perceiver
from hmnet_ros.nodes.core.replay import TO_NODE, Listener, node_arguments, started
from hmnet_ros.recordings import open_recording
from hmnet_ros.recordings.recording import BagMessage, BagTopic
from hmnet_ros.recordings.storage.writer import write_bag
from hmnet_ros.simulation.world.scene import SURFACES

pytestmark = [pytest.mark.usefixtures("ros"), pytest.mark.realtime]
FOCAL_PX = 0.75 * 346


@contextmanager
def running_together(*remaps, image_topic="/image_raw", **parameters):
    """A listener for each of the three nodes. Their process must exit cleanly."""
    arguments = *node_arguments(QUEUE | parameters), "-r", f"image_raw:={image_topic}", *remaps
    with ExitStack() as stack:
        first = stack.enter_context(closing(Listener(HMNET_TASKS[0])))
        others = [stack.enter_context(closing(Listener(t, beside=first))) for t in HMNET_TASKS[1:]]
        process = stack.enter_context(started("hmnet_ros.nodes.perception", *arguments))
        first.wait(lambda: all(listener.stats for listener in (first, *others)), 120)
        yield first, *others
    assert process.returncode == 0


def values(results):
    return np.array(
        [result.labels if hasattr(result, "labels") else result.depth_m for result in results]
    )


def test_three_nodes_in_one_process_give_what_each_task_gives_alone(drive):
    with running_together() as listeners:
        boxes, labels, depth = listeners
        infos = [
            collect(labels, CameraInfo, f"/hmnet_{name}/camera_info")
            for name in ("segmentation/labels", "depth/depth")
        ]
        latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        legends = collect(labels, LabelInfo, "/hmnet_segmentation/labels/label_info", latched)
        clouds = collect(depth, PointCloud2, "/hmnet_depth/points")
        outlines = collect(boxes, ImageMarker, "/hmnet_detection/image_markers")
        with started("hmnet_ros.cli", "play", str(drive), "--rate=0.25", *TO_NODE) as player:
            boxes.wait(lambda: player.poll() is not None, 120)
        assert boxes.node.count_subscribers("/events") == 1
        found, *maps = (listener.finish() for listener in listeners)

    def alone(model, **options):
        return run_all(Perceiver(model, 346, 260, **options), open_recording(drive))

    detections = found.results(Perceiver("det-nano", 64, 48).spec.classes)
    assert same_results(detections, alone("det-nano")[:-1], 1e-3)
    models, encodings = ("seg-nano", "depth-nano"), ("mono8", "32FC1")
    for output, model, encoding, sent in zip(maps, models, encodings, infos, strict=True):
        expected = alone(model, output_rate=20, focal_px=FOCAL_PX)
        assert (output.counters.faults(), output.stats.steps, len(expected)) == ({}, 159, 14)
        assert np.array_equal(values(output.results(())), values(expected))
        for image, info, result in zip(output.messages, sent, expected, strict=True):
            assert image.header == info.header
            assert image.header.stamp.sec * 10**9 + image.header.stamp.nanosec == result.t_ns
            assert (image.header.frame_id, image.encoding) == ("camera", encoding)
            assert (image.width, image.height) == (info.width, info.height)
            assert image.step * 260 == len(image.data)
            assert info.k[0] == info.p[0] == FOCAL_PX
    assert [each.class_name for each in legends[0].class_map] == list(SURFACES)

    points = np.frombuffer(clouds[-1].data, np.float32).reshape(260, 346, 3)
    (fx, _, cx), (_, fy, cy), _ = infos[1][-1].k.reshape(3, 3)
    assert np.array_equal(points[..., 2], expected[-1].depth_m)
    assert points[9, 300, :2] / points[9, 300, 2] == pytest.approx([(300 - cx) / fx, (9 - cy) / fy])
    corners = np.reshape([(point.x, point.y) for point in outlines[-1].points], (-1, 8, 2))
    assert np.allclose(np.hstack([corners.min(1), corners.max(1)]), detections[-1].boxes, atol=1e-3)


def test_nodes_that_share_a_model_are_steered_one_by_one_and_say_what_they_lack():
    def change_state(task, name):
        transition = Transition(id=getattr(Transition, f"TRANSITION_{name}"))
        assert call(boxes, ChangeState, "change_state", task, transition=transition).success

    def advance(listener):
        boxes.wait(lambda before=listener.stats.outputs: listener.stats.outputs > before + 3, 60)

    with running_together(**SMALL, image_topic="/rgb/image") as (boxes, labels, depth):
        statuses, lens = Statuses(boxes), "hmnet_depth: calibration"
        Driver(boxes)
        pictures = collect(depth, Image, "/hmnet_depth/debug/image")
        assert "give focal_px" in statuses.expect("depth withheld", lens).message
        boxes.wait(lambda: pictures and depth.stats.withheld_outputs, 60)
        assert depth.stats.outputs == depth.stats.withheld_outputs
        assert labels.stats.withheld_outputs == 0

        metres = collect(depth, Image, "/hmnet_depth/depth/image")
        frame = wire.image_message(Frame(0, np.zeros((96, 128), np.uint8)), "rgb")
        sent = [(boxes.node.create_publisher(Image, "/rgb/image", 1), frame.data)]
        for topic, width, height in ("/camera_info", 64, 48), ("/rgb/camera_info", 128, 96):
            info = wire.camera_info(wire.Header(0, ""), width, height, (50, width / 2, height / 2))
            sent.append((boxes.node.create_publisher(CameraInfo, topic, 1), info.data))
        boxes.node.create_timer(0.1, lambda: [topic.publish(data) for topic, data in sent])
        boxes.wait(lambda: metres, 60)
        assert "104x88 degrees against 65x51" in statuses.expect("frames not aligned").message

        assert set_parameter(boxes, "noise_support", 2, "depth").successful
        assert set_parameter(boxes, "publish_rate", 50, "depth").successful
        got = call(boxes, GetParameters, "get_parameters", names=["noise_support", "publish_rate"])
        assert [value.double_value for value in got.values] == [2, 0]
        for name in ("DEACTIVATE", "CLEANUP"):
            change_state("detection", name)
        advance(labels)
        assert not call(boxes, Trigger, "reset").success
        for name in ("CONFIGURE", "ACTIVATE"):
            change_state("detection", name)
        advance(boxes)
        assert labels.stats.resets == 0
        assert call(boxes, Trigger, "reset", "depth").success
        boxes.wait(lambda: boxes.stats.resets == 1, 60)


def test_nodes_with_other_inputs_run_apart_in_the_same_process():
    remap = "-r", "hmnet_depth:events:=/other"
    with running_together(*remap, **NO_FRAMES, focal_px=50) as (boxes, labels, depth):
        Driver(boxes, "/other")
        boxes.wait(lambda: depth.stats.outputs > 3, 60)
        assert depth.stats.withheld_outputs == boxes.stats.events == labels.stats.events == 0


def test_another_cameras_frame_is_used_once_on_its_cycle(drive, tmp_path):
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
    entries.append(BagMessage(EPOCH + frame.t_ns, "/rgb", image))
    topics = [
        BagTopic("/events", wire.EVENT_PACKET, False, 1000),
        BagTopic("/rgb", image.type, True, 10),
    ]
    write_bag(tmp_path / "bag", topics, sorted(entries, key=lambda entry: entry.arrival_ns))

    parameters = QUEUE | {"model": "depth-nano", "publish_rate": 200, "focal_px": FOCAL_PX}
    output = replay_through_node(
        "depth", [str(tmp_path / "bag"), "--rate=0.25", "--image-topic=/rgb"], parameters
    )
    perceiver = Perceiver("depth-nano", 346, 260, focal_px=FOCAL_PX)
    blind = values(run_all(perceiver, [events]))[:-1]
    perceiver.reset()
    live = values(output.results(()))
    assert np.array_equal(live, values(run_all(perceiver, [frame, events]))[:-1])
    assert (output.stats.frames, output.stats.frames_used, output.stats.clock_offset_ns) == (
        1,
        1,
        EPOCH,
    )
    # It belongs to step 40, is taken in the cycle from step 46, and its snapshot shows from 56.
    changed = 21 + np.flatnonzero((live != blind).any((1, 2)))
    assert changed[:45].tolist() == list(range(56, 101))
