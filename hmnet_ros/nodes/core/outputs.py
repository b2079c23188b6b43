"""The publishers of results, of point clouds and of the debug image."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rclpy.node import Node

from hmnet_ros.errors import CalibrationError
from hmnet_ros.events import SECOND, Events, Frame
from hmnet_ros.events.messages import Header, image_message
from hmnet_ros.geometry.calibration import Calibration
from hmnet_ros.geometry.camera_model import CameraModel
from hmnet_ros.inference import AnyEngine, Result
from hmnet_ros.nodes.core.conversions import point_cloud
from hmnet_ros.nodes.core.declare import advertise
from hmnet_ros.nodes.core.interfaces import DEBUG_IMAGE, OUTLINES, TopicSpec
from hmnet_ros.nodes.core.process import message_class, steady_timer
from hmnet_ros.render.overlay import Overlay
from hmnet_ros.render.painters import Spec
from hmnet_ros.render.result_messages import (
    LABEL_INFO_TOPICS,
    box_outlines,
    label_info,
    result_messages,
)


class ResultOutput:
    """Publishes on a node's own topics. One whose message package is missing is left out."""

    def __init__(self, node: Node, topics: Iterable[TopicSpec]) -> None:
        self.publishers = {t.name: advertise(node, t) for t in topics if message_class(t.type)}

    def publish(self, result: Any, spec: Spec, header: Header, info: Calibration | None) -> None:
        for name, message in result_messages(result, spec, header, info):
            self.publishers[f"~/{name}"].publish(message.data)
        outlines = self.publishers.get(OUTLINES.name)
        if outlines and outlines.get_subscription_count():
            outlines.publish(box_outlines(result, header).data)

    def publish_classes(self, spec: Spec, threshold: float) -> None:
        names = label_info(spec, threshold, Header(0, ""))
        if topic := LABEL_INFO_TOPICS.get(spec.task):
            self.publishers[f"~/{topic}"].publish(names.data)


class PointCloudOutput:
    """Publishes depth as a point cloud, but only while the topic has a subscriber.

    Undistorting every pixel would hold up inference, so the executor's thread does that, in
    :meth:`follow`.
    """

    def __init__(self, publisher: Any) -> None:
        self._publisher = publisher
        self._calibration: Calibration | None = None
        self._rays: NDArray[np.float32] | None = None

    def follow(self, calibration: Calibration | None) -> None:
        """Prepare for this camera, if anyone subscribes now.

        Raises:
            CalibrationError: If there is a subscriber, and the camera's rays cannot be known.
        """
        if not self._publisher.get_subscription_count():
            self._calibration = self._rays = None
        elif self._rays is None or calibration != self._calibration:
            self._rays = None
            if calibration is None:
                raise CalibrationError("the camera has no calibration")
            width, height = calibration.width, calibration.height
            pixels = np.dstack(np.meshgrid(np.arange(width), np.arange(height))).astype(float)
            rays = CameraModel(calibration, (width, height)).directions(pixels)
            self._calibration = calibration
            self._rays = rays.reshape(height, width, 3).astype(np.float32)

    def publish(self, depth_m: NDArray[np.float32], header: Header) -> None:
        rays = self._rays
        if rays is not None and rays.shape[:2] == depth_m.shape:
            self._publisher.publish(point_cloud(rays * depth_m[..., None], header))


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

    def observe(self, item: Events | Frame, covered: NDArray[np.bool_] | None) -> None:
        """``covered`` are the pixels that a separate camera's aligned frames cover."""
        if self._has_subscriber:
            self._overlay.covered = covered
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
            image = self._overlay.draw(result, engine.specs[result.task], engine.sensor)
            message = image_message(Frame(header.stamp_ns, image), header.frame_id)
            self._publisher.publish(message.data)
