"""The Autoware node, in a process of its own, fed through real DDS."""

import numpy as np
import pytest

pytest.importorskip("rclpy")
pytest.importorskip("tier4_perception_msgs", reason="Autoware's messages are optional")

from autoware_internal_debug_msgs.msg import Float64Stamped
from calibration_file import CALIBRATION as YAML
from nodes.harness import NO_FRAMES, Driver, Statuses, collect, running_node, set_parameter
from rclpy.time import Time
from sensor_msgs.msg import CameraInfo
from tier4_perception_msgs.msg import DetectedObjectsWithFeature
from vision_msgs.msg import Detection2DArray

from hmnet_ros.errors import SettingError
from hmnet_ros.events import MS
from hmnet_ros.nodes.core.conversions import corners
from hmnet_ros.nodes.core.diagnostics import ERROR, OK
from hmnet_ros.nodes.core.parameters import AutowareParameters
from hmnet_ros.nodes.core.replay import TO_NODE, started

pytestmark = pytest.mark.usefixtures("ros")
CALIBRATION = "hmnet_autoware: calibration"
LABELS = {"car": 1, "rider": 6, "pedestrian": 7}


def rectangle(entry):
    roi = entry.feature.roi
    return [roi.x_offset, roi.y_offset, roi.x_offset + roi.width, roi.y_offset + roi.height]


@pytest.mark.parametrize("given", [{}, {"model": "det-nano"}, {"model": "auto", "device": "cpu"}])
def test_the_model_and_the_device_must_be_named(given):
    with pytest.raises(SettingError, match="name both the model and the device"):
        AutowareParameters(**given)


def test_rois_come_on_the_beat_with_autowares_labels_and_rectified_once_calibrated(drive):
    with running_node(
        "autoware", model="det-nano", publish_phase=30, score_threshold=0.15
    ) as listener:
        arrays = collect(listener, DetectedObjectsWithFeature, "/hmnet_autoware/rois")
        timings = collect(listener, Float64Stamped, "/hmnet_autoware/debug/processing_time_ms")
        statuses, infos = (
            Statuses(listener),
            listener.node.create_publisher(CameraInfo, "/camera_info", 1),
        )

        def play():
            known = len(arrays)
            with started("hmnet_ros.cli", "play", str(drive), *TO_NODE[:2]) as player:
                listener.wait(lambda: player.poll() is not None, 120)
            plain = listener.finish().messages
            listener.wait(lambda: len(arrays) == len(plain), 30)
            return list(zip(arrays[known:], plain[known:], strict=True))

        assert set_parameter(listener, "rectify", False, "autoware").successful
        uncalibrated = play()
        assert set_parameter(listener, "rectify", True, "autoware").successful
        info = CameraInfo(width=346, height=260, k=[200.0, 0, 173, 0, 200, 130, 0, 0, 1])
        info.distortion_model, info.d = "plumb_bob", [0.0] * 5
        info.p = np.array([200.0, 0, 213, 0, 0, 200, 130, 0, 0, 0, 1, 0])  # 40 px to the right
        listener.node.create_timer(0.1, lambda: infos.publish(info))
        shifted = play()
        assert statuses.expect("rectified", CALIBRATION).level == OK
        assert set_parameter(listener, "score_threshold", 1, "autoware").successful
        empty = play()

    for pairs, shift in ((uncalibrated, 0), (shifted, 40)):
        stamps_ms = [Time.from_msg(rois.header.stamp).nanoseconds / MS % 1000 for rois, _ in pairs]
        assert stamps_ms == pytest.approx(range(130, 800, 100), abs=2.5)
        assert all(rois.feature_objects and rois.header == plain.header for rois, plain in pairs)
        for rois, plain in pairs:
            moved = (
                np.add(corners(d.bbox), [shift, 0] * 2).clip(0, [346, 260] * 2)
                for d in plain.detections
            )
            shown = [
                (box, d) for box, d in zip(moved, plain.detections, strict=True) if box[0] < 345.5
            ]
            for entry, (box, detection) in zip(rois.feature_objects, shown, strict=True):
                guess, (classification,) = (
                    detection.results[0].hypothesis,
                    entry.object.classification,
                )
                assert rectangle(entry) == pytest.approx(box, abs=0.51)
                assert entry.object.existence_probability == pytest.approx(guess.score)
                assert classification.label == LABELS[guess.class_id]
                assert classification.probability == 1
    assert [rois.feature_objects for rois, _ in empty] == [[]] * 7
    assert min(timing.data for timing in timings) > 0


def test_rois_that_fusion_could_not_use_are_withheld_and_named():
    with running_node("autoware", model="det-nano", **NO_FRAMES) as listener:
        arrays = collect(listener, DetectedObjectsWithFeature, "/hmnet_autoware/rois")
        plain = collect(listener, Detection2DArray, "/hmnet_autoware/detections")
        statuses, driver = Statuses(listener), Driver(listener, frame_id="")
        assert statuses.expect("set frame_id", CALIBRATION).level == ERROR
        driver.frame_id = "camera"
        assert statuses.expect("no camera_info on /camera_info", CALIBRATION).level == ERROR
        listener.wait(lambda: len(plain) > 3, 60)
        assert arrays == []

        info = CameraInfo(width=64, height=48, k=[50.0, 0, 32, 0, 50, 24, 0, 0, 1])
        info.distortion_model, info.d = "equidistant", [0.1] * 4
        infos = listener.node.create_publisher(CameraInfo, "/camera_info", 1)
        listener.node.create_timer(0.1, lambda: infos.publish(info))
        assert statuses.expect("read /hmnet_autoware/camera_info", CALIBRATION).level == ERROR
        ours = collect(listener, CameraInfo, "/hmnet_autoware/camera_info")
        assert statuses.expect("boxes are rectified", CALIBRATION).level == OK
        listener.wait(lambda: ours and arrays, 60)
    assert (ours[0].distortion_model, list(ours[0].d)) == ("plumb_bob", [0] * 5)


def test_a_file_and_a_parameter_give_what_the_driver_does_not(tmp_path):
    (path := tmp_path / "camera.yaml").write_text(YAML.replace("346", "64").replace("260", "48"))
    given = {"model": "det-nano", "calibration": str(path), "frame_id": "camera2/optical"}
    with running_node("autoware", **given, **NO_FRAMES) as listener:
        arrays = collect(listener, DetectedObjectsWithFeature, "/hmnet_autoware/rois")
        infos = collect(listener, CameraInfo, "/hmnet_autoware/camera_info")
        Driver(listener, frame_id="")
        listener.wait(lambda: arrays and infos, 60)
    assert arrays[0].header.frame_id == infos[0].header.frame_id == "camera2/optical"
    assert infos[0].p[2] == 177
