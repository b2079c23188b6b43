"""What all nodes share: lifecycle, inputs, the worker thread and the overlay."""

from __future__ import annotations

import gc
import threading
from abc import ABC, abstractmethod
from typing import Any

from builtin_interfaces.msg import Time
from rclpy.clock import Clock, ClockType
from rclpy.lifecycle import LifecycleNode, TransitionCallbackReturn
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import Image
from std_msgs.msg import Header
from vision_msgs.msg import LabelInfo, VisionClass

from hmnet_ros.errors import MessageError
from hmnet_ros.events import SECOND, Events, Frame
from hmnet_ros.events.counters import Counters
from hmnet_ros.events.messages import EVENT_LAYOUTS, IMAGE_TYPES
from hmnet_ros.inference import Engine, Result
from hmnet_ros.inference.live import LiveStream, Policy
from hmnet_ros.nodes.declaring import declare_parameters
from hmnet_ros.nodes.health import STATS_PERIOD_S, Health
from hmnet_ros.nodes.image_output import image_message
from hmnet_ros.nodes.inputs import Input
from hmnet_ros.nodes.parameters import parameters_of
from hmnet_ros.render.overlay import Overlay


class HmnetNode(LifecycleNode, ABC):
    """Configuring loads the model; activating subscribes. Inference has a thread of its own."""

    live: LiveStream

    def __init__(self, task: str, label_topic: str) -> None:
        super().__init__(f"hmnet_{task}", automatically_declare_parameters_from_overrides=True)
        self._task = task
        self.settings = declare_parameters(self, parameters_of(task))
        self.failure: BaseException | None = None
        """What stopped the worker, or kept the node from starting by itself."""
        self._debug = self.create_publisher(Image, "~/debug/image", 1)
        latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        self._label_info = (
            self.create_publisher(LabelInfo, label_topic, latched) if label_topic else None
        )
        self._steady = Clock(clock_type=ClockType.STEADY_TIME)
        self._health: Health | None = None
        self._inputs: list[Input] = []
        self._periodic: list[Any] = []
        self._worker: threading.Thread | None = None
        self._stopping = threading.Event()
        self._undrawn: Result | None = None

    @abstractmethod
    def publish_result(self, result: Any, header: Header) -> None:
        """Called on the worker's thread."""

    def make_engine(self, width: int, height: int, counters: Counters) -> Engine:
        return self.settings.perceiver(self._task, width, height, counters)

    def trouble(self) -> tuple[str, str] | None:
        """A warning that is particular to this node, and its remedy."""
        return None

    def on_configure(self, _: object) -> TransitionCallbackReturn:
        settings = self.settings
        policy = Policy(
            settings.overload == "drop", settings.max_queue_mb << 20, settings.min_publish_rate
        )
        sensor = settings.expected_width, settings.expected_height
        try:
            self.live = LiveStream(self.make_engine, sensor, self, policy)
        except Exception as error:  # rclpy would swallow it
            if settings.autostart:
                self.failure = error
            else:
                self.get_logger().error(str(error))
            return TransitionCallbackReturn.FAILURE
        engine = self.live.engine
        self.classes = engine.spec.classes
        self._overlay = Overlay()
        self._health = Health(self, self.live, settings.model_name(self._task), self.trouble)
        if self._label_info is not None:
            classes = [
                VisionClass(class_id=i, class_name=name) for i, name in enumerate(self.classes)
            ]
            threshold = float(engine.score_threshold) if self._task == "detection" else 0.0
            self._label_info.publish(LabelInfo(class_map=classes, threshold=threshold))
        self.get_logger().info(
            "; ".join(f"{key}: {value}" for key, value in self._health.about_model().items())
        )
        gc.collect()
        gc.freeze()  # or each full collection would walk all of torch, for 100 ms
        return TransitionCallbackReturn.SUCCESS

    def on_activate(self, _: object) -> TransitionCallbackReturn:
        health = self._health
        assert health is not None
        self._stopping.clear()
        self._worker = threading.Thread(target=self._work, name="inference", daemon=True)
        self._worker.start()
        images = Input(
            self, "image_raw", {name: name for name in IMAGE_TYPES}, 100, self.live.receive
        )
        events = Input(self, "events", EVENT_LAYOUTS, 1000, self.live.receive)
        self._inputs = [events, images]
        jobs = (
            (STATS_PERIOD_S, lambda: self._look_around(health)),
            (1.0, lambda: health.publish_diagnostics(events)),
            (1 / self.settings.debug_rate, self._publish_overlay),
        )
        self._periodic = [
            self.create_timer(period, job, clock=self._steady) for period, job in jobs
        ]
        self._drawing = self._periodic[-1]
        self.get_logger().info(f"listening to {events.topic} and {images.topic}")
        return TransitionCallbackReturn.SUCCESS

    def on_deactivate(self, _: object) -> TransitionCallbackReturn:
        while self._periodic:
            self.destroy_timer(self._periodic.pop())
        while self._inputs:
            self._inputs.pop().close()
        if self._worker is not None:
            self._stopping.set()
            self._worker.join()
            self._worker = None
            self.live.reset()
        return TransitionCallbackReturn.SUCCESS

    def on_cleanup(self, _: object) -> TransitionCallbackReturn:
        if self._health is not None:
            self._health.close()
            self._health = None
            del self.live
            gc.unfreeze()
        return TransitionCallbackReturn.SUCCESS

    def on_shutdown(self, state: object) -> TransitionCallbackReturn:
        self.on_deactivate(state)
        return self.on_cleanup(state)

    def on_item(self, item: Events | Frame) -> None:
        self._overlay.observe(item)

    def on_result(self, result: Result) -> None:
        self.publish_result(result, self._header(result))
        self._undrawn = result

    def on_bad_message(self, error: MessageError) -> None:
        self.get_logger().warning(f"dropped a message: {error}", throttle_duration_sec=5.0)

    def _work(self) -> None:
        try:
            while not self._stopping.is_set():
                self.live.work(timeout_s=0.1)
        except Exception as error:
            self.failure = error  # the main thread raises it, so that the node does not look alive

    def _look_around(self, health: Health) -> None:
        health.publish_stats()
        if not self._debug.get_subscription_count():
            self._drawing.cancel()
        elif self._drawing.is_canceled():
            self._drawing.reset()
        for source in self._inputs:
            source.follow_publisher()

    def _header(self, result: Result) -> Header:
        camera = self.live.camera
        sec, nanosec = divmod(result.t_ns + camera.clock.offset_ns, SECOND)
        # A wild camera clock must not raise here: a stamp's seconds have 31 bits.
        return Header(stamp=Time(sec=sec % 2**31, nanosec=nanosec), frame_id=camera.frame_id)

    def _publish_overlay(self) -> None:
        result, self._undrawn = self._undrawn, None
        if result is not None:
            picture = self._overlay.draw(result, self.live.engine.spec, self.live.engine.sensor)
            self._debug.publish(image_message(picture, "rgb8", self._header(result)))
