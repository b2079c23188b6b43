"""3D boxes from a generated drive's exact boxes and depth."""

import json
from contextlib import closing
from copy import deepcopy

import numpy as np
import pytest

pytest.importorskip("rclpy")

from cv_bridge import CvBridge
from nodes.harness import Statuses, collect
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import CameraInfo, Image
from vision_msgs.msg import (
    Detection2D,
    Detection2DArray,
    Detection3DArray,
    ObjectHypothesisWithPose,
)
from visualization_msgs.msg import Marker, MarkerArray

from hmnet_ros.errors import CalibrationError, MessageError
from hmnet_ros.events.messages import CAMERA_INFO
from hmnet_ros.nodes.core.conversions import detections_3d, markers
from hmnet_ros.nodes.core.replay import Listener, started
from hmnet_ros.recordings import open_recording

STREAM = "hmnet_boxes3d: stream"


@pytest.fixture(scope="module")
def samples(drive):
    """For each frame: its detections, depth and calibration, and the true centres by id."""
    labels, found = json.loads((drive / "labels.json").read_text()), []
    infos = (
        d.message.data for d in open_recording(drive).messages() if d.message.type == CAMERA_INFO
    )
    for frame, data in zip(labels["frames"], infos, strict=True):
        info = deserialize_message(data, CameraInfo)
        boxes_2d, centres = Detection2DArray(header=info.header), {}
        for each in (each for each in frame["objects"] if each["visible"] > 0.7):
            (x1, y1, x2, y2), hypothesis = each["box"], ObjectHypothesisWithPose()
            hypothesis.hypothesis.class_id = labels["classes"][each["class_id"]]
            boxes_2d.detections.append(
                detection := Detection2D(id=str(each["track"]), results=[hypothesis])
            )
            box, centres[detection.id] = detection.bbox, each["centre_m"]
            box.center.position.x, box.center.position.y = (x1 + x2) / 2, (y1 + y2) / 2
            box.size_x, box.size_y = x2 - x1, y2 - y1
        depth = CvBridge().cv2_to_imgmsg(np.load(drive / frame["truth"])["depth_m"], "32FC1")
        depth.header = info.header
        found.append((boxes_2d, depth, info, centres))
    return [sample for sample in found if sample[-1]]


def check(boxes_3d, sample):
    boxes_2d, _, _, centres = sample
    assert boxes_3d.header == boxes_2d.header
    assert [found.id for found in boxes_3d.detections] == list(centres) != []
    for found in boxes_3d.detections:
        place, true = found.bbox.center.position, np.array(centres[found.id])
        assert np.linalg.norm(true - (place.x, place.y, place.z)) < 0.1 * np.linalg.norm(true)
        assert found.results[0].pose.pose == found.bbox.center


def test_3d_boxes_lie_within_a_tenth_of_their_distance_and_are_drawn(samples):
    for sample in samples:
        check(boxes_3d := detections_3d(*sample[:3]), sample)
    clear, *drawn = markers(boxes_3d).markers
    assert clear.action == Marker.DELETEALL
    assert [cube.scale for cube in drawn[::2]] == [found.bbox.size for found in boxes_3d.detections]
    assert all(caption.text.endswith(" m") for caption in drawn[1::2])


def test_an_empty_calibration_and_a_map_that_is_not_of_metres_are_named(samples):
    boxes_2d, depth, info, _ = samples[0]
    with pytest.raises(CalibrationError, match="all zero"):
        detections_3d(boxes_2d, depth, CameraInfo(width=346, height=260))
    with pytest.raises(MessageError, match="16UC1"):
        detections_3d(boxes_2d, Image(encoding="16UC1"), info)


@pytest.mark.usefixtures("ros")
def test_the_node_matches_by_stamp_through_a_loop_and_says_why_it_withholds(samples):
    pytest.importorskip("message_filters", reason="it comes only with a ROS installation")
    topics = {
        "/detections": Detection2DArray,
        "/depth/image": Image,
        "/depth/camera_info": CameraInfo,
    }
    with closing(Listener("detection")) as listener, started("hmnet_ros.nodes.boxes3d") as node:
        statuses = Statuses(listener)
        boxes_3d = collect(listener, Detection3DArray, "/hmnet_boxes3d/detections")
        drawn = collect(listener, MarkerArray, "/hmnet_boxes3d/markers")
        boxes, depths, infos = (
            listener.node.create_publisher(k, t, 100) for t, k in topics.items()
        )
        statuses.expect("nothing arrives on /detections, /depth/image, /depth/camera_info", STREAM)
        for count, sample in enumerate(samples * 2, 1):
            boxes_2d, depth, info, _ = sample
            earlier = Detection2DArray(header=deepcopy(boxes_2d.header))
            earlier.header.stamp.nanosec -= 4_000_000
            for publisher, message in (
                (boxes, earlier),
                (depths, depth),
                (infos, info),
                (boxes, boxes_2d),
            ):
                publisher.publish(message)
            listener.wait(lambda n=count: len(boxes_3d) == n, 30)
            check(boxes_3d[-1], sample)
        listener.wait(lambda: drawn, 30)

        def send():
            for message in (boxes_2d, depth, info):
                message.header.stamp.sec += 1
            for publisher, message in (boxes, boxes_2d), (depths, depth), (infos, info):
                publisher.publish(message)

        boxes_2d, depth, info = map(deepcopy, (boxes_2d, depth, CameraInfo(header=info.header)))
        listener.node.create_timer(0.1, send)
        assert (
            "calibrate"
            in statuses.expect("3D boxes withheld: camera_info is all zero", STREAM).message
        )
        assert len(boxes_3d) == 2 * len(samples)
    assert node.returncode == 0
