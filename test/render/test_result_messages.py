import numpy as np
import pytest
from rclpy.serialization import deserialize_message
from rosbags.typesys import get_types_from_msg
from sensor_msgs.msg import CameraInfo, Image
from support import ROOT
from vision_msgs.msg import Detection2DArray, LabelInfo

from hmnet_ros import msg
from hmnet_ros.events.messages import Header
from hmnet_ros.inference import Detections, Segmentation, Track
from hmnet_ros.models.catalogue import DATASETS
from hmnet_ros.models.zoo import load_model
from hmnet_ros.render.result_messages import DEFINITIONS, label_info, result_messages

HEADER = Header(5_000_000_007, "camera")


@pytest.mark.parametrize("name", DEFINITIONS)
def test_the_definitions_are_those_that_the_package_builds(name):
    package, _, kind = name.split("/")
    folder = ROOT / "msg" if package == "hmnet_ros" else ROOT / "msg/third_party" / package
    built = get_types_from_msg((folder / f"{kind}.msg").read_text(), name)
    assert get_types_from_msg(DEFINITIONS[name], name) == built


def test_ros_reads_the_boxes_and_their_classes():
    boxes, ids = np.array([[1, 2, 11, 8], [0, 0, 4, 4]], np.float32), np.array([1, 0])
    result = Detections(0, boxes, np.array([0.75, 0.5], np.float32), ids, ids + 7)
    ((name, message),) = result_messages(result, DATASETS["gen1"], HEADER)
    first, second = deserialize_message(message.data, Detection2DArray).detections
    box, hypothesis = first.bbox, first.results[0].hypothesis
    assert (name, first.id, second.id, first.header.stamp.nanosec) == ("detections", "8", "7", 7)
    assert (box.center.position.x, box.center.position.y, box.size_x, box.size_y) == (6, 5, 10, 6)
    assert (hypothesis.class_id, hypothesis.score) == ("pedestrian", 0.75)
    classes = deserialize_message(label_info(DATASETS["gen1"], 0.5, HEADER).data, LabelInfo)
    assert (classes.class_map[1].class_name, classes.threshold) == ("pedestrian", 0.5)


def test_ros_reads_a_map_with_an_uncalibrated_camera_info():
    labels = np.arange(12, dtype=np.uint8).reshape(3, 4)[:, :2]
    messages = dict(result_messages(Segmentation(0, labels), DATASETS["dsec"], HEADER))
    image = deserialize_message(messages["labels/image"].data, Image)
    info = deserialize_message(messages["labels/camera_info"].data, CameraInfo)
    assert (image.encoding, image.step, list(image.data)) == ("mono8", 2, [0, 1, 4, 5, 8, 9])
    assert (info.header, info.width, info.height, info.k.any()) == (image.header, 2, 3, False)


def test_a_lost_target_has_a_state_and_no_detection():
    lost = Track(0, np.array([1.0, 2, 3, 4]), 0.25, "lost", 3)
    messages = dict(result_messages(lost, load_model("track-nano").spec, HEADER))
    track = deserialize_message(messages["track"].data, msg.Track)
    assert (track.state, track.target, track.box.tolist()) == (msg.Track.LOST, 3, [1, 2, 3, 4])
    assert not deserialize_message(messages["detections"].data, Detection2DArray).detections
