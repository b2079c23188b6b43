"""The publishers of results: boxes, per-pixel maps and the debug image."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from copy import copy
from typing import Any

from numpy.typing import NDArray
from rclpy.node import Node
from sensor_msgs.msg import CameraInfo
from std_msgs.msg import Header
from vision_msgs.msg import Detection2D, Detection2DArray, ObjectHypothesisWithPose

from hmnet_ros.errors import CalibrationError
from hmnet_ros.events import SECOND, Events, Frame
from hmnet_ros.geometry.camera_model import check_calibration
from hmnet_ros.inference import AnyEngine, Result
from hmnet_ros.nodes.core.conversions import image_message
from hmnet_ros.nodes.core.declare import advertise
from hmnet_ros.nodes.core.inputs import CalibrationInput
from hmnet_ros.nodes.core.interfaces import DEBUG_IMAGE, DETECTIONS, TopicSpec
from hmnet_ros.nodes.core.process import steady_timer
from hmnet_ros.render.overlay import Overlay


class BoxOutput:
    """Publishes ``~/detections``. It reuses messages, as new ones cost several times as much."""

    def __init__(self, node: Node) -> None:
        self._publisher = advertise(node, DETECTIONS)
        self._message = Detection2DArray()
        self._pool: list[Detection2D] = []

    def publish(
        self, rows: Iterable[tuple[Sequence[float], float, str, int | str]], header: Header
    ) -> None:
        """Each row is a box as x1, y1, x2, y2, its score, its class name and its id.

        Numbers must be Python's own: rclpy silently corrupts a NumPy scalar in a float64 field.
        """
        count = 0
        for count, ((x1, y1, x2, y2), score, name, object_id) in enumerate(rows, 1):
            if count > len(self._pool):
                self._pool.append(Detection2D(results=[ObjectHypothesisWithPose()]))
            detection = self._pool[count - 1]
            detection.header, detection.id = header, str(object_id)
            box, hypothesis = detection.bbox, detection.results[0].hypothesis
            hypothesis.class_id, hypothesis.score = name, score
            box.center.position.x, box.center.position.y = (x1 + x2) / 2, (y1 + y2) / 2
            box.size_x, box.size_y = x2 - x1, y2 - y1
        self._message.header, self._message.detections = header, self._pool[:count]
        self._publisher.publish(self._message)


class MapOutput:
    """Publishes a value for every pixel as an image, with the event camera's ``camera_info``.

    Args:
        node: The node that publishes.
        topics: The image's topic and the ``camera_info`` topic.
        encoding: The image's encoding.
        calibration_file: A YAML file to use instead of the ``camera_info`` input, or "".
    """

    def __init__(
        self, node: Node, topics: tuple[TopicSpec, TopicSpec], encoding: str, calibration_file: str
    ) -> None:
        self._logger, self._encoding = node.get_logger(), encoding
        self._images, self._infos = (advertise(node, topic) for topic in topics)
        self._calibration = CalibrationInput(node, calibration_file)

    def publish(self, pixels: NDArray[Any], header: Header) -> None:
        height, width = pixels.shape[:2]
        info = copy(self._calibration.info)
        try:
            check_calibration(info, (width, height), self._calibration.source)
        except CalibrationError as error:
            info = CameraInfo(width=width, height=height)  # in ROS, zeros mean uncalibrated
            self._logger.warning(f"{error}, so the output's camera_info is all zero", once=True)
        info.header = header
        self._infos.publish(info)
        self._images.publish(image_message(pixels, self._encoding, header))


class DebugImageOutput:
    """Draws the latest result on ``~/debug/image``, but only while the topic has a subscriber.

    The worker's thread calls :meth:`observe` and :meth:`offer`. A timer on the executor's thread
    does the drawing, so that it does not hold up inference.
    """

    def __init__(self, node: Node) -> None:
        self._overlay = Overlay()
        self._publisher = advertise(node, DEBUG_IMAGE)
        self._pending: tuple[Result, AnyEngine, Header] | None = None
        self._has_subscriber = False
        self._timer = steady_timer(node, 1.0, self._draw)
        self._timer.cancel()

    def observe(self, item: Events | Frame) -> None:
        if self._has_subscriber:
            self._overlay.observe(item)

    def offer(self, result: Result, engine: AnyEngine, header: Header) -> None:
        self._pending = result, engine, header

    def follow_subscribers(self, rate: float) -> None:
        """Draw at ``rate`` Hz if anyone subscribes now, and otherwise stop drawing."""
        self._timer.timer_period_ns = round(SECOND / rate)
        if not self._publisher.get_subscription_count():
            self.pause()
        elif not self._has_subscriber:
            self._has_subscriber = True
            self._timer.reset()

    def pause(self) -> None:
        self._timer.cancel()
        self._pending, self._has_subscriber = None, False

    def _draw(self) -> None:
        pending, self._pending = self._pending, None
        if pending is not None:
            result, engine, header = pending
            image = self._overlay.draw(result, engine.spec, engine.sensor)
            self._publisher.publish(image_message(image, "rgb8", header))
