"""The base class of the nodes that run a model."""

from __future__ import annotations

import gc
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Generic, TypeVar, cast

import torch
from builtin_interfaces.msg import Time
from std_msgs.msg import Header
from std_srvs.srv import Trigger
from vision_msgs.msg import LabelInfo, VisionClass

from hmnet_ros.common.system import CoreShare
from hmnet_ros.errors import HmnetError, MessageError
from hmnet_ros.events import SECOND, Events, Frame
from hmnet_ros.events.counters import Counters
from hmnet_ros.events.messages import EVENT_LAYOUTS, IMAGE_TYPES
from hmnet_ros.inference import AnyEngine, Result
from hmnet_ros.inference.factory import apply_options, create_engine
from hmnet_ros.inference.live.overload import Policy
from hmnet_ros.inference.live.stream import LiveStream
from hmnet_ros.nodes.core import diagnostics
from hmnet_ros.nodes.core.declare import advertise, declare_parameters, follow_parameters
from hmnet_ros.nodes.core.diagnostics import ERROR, Diagnostics, Status
from hmnet_ros.nodes.core.health import SAMPLE_PERIOD_S, HealthMonitor, StatsCollector
from hmnet_ros.nodes.core.inputs import Input
from hmnet_ros.nodes.core.interfaces import EVENTS, FRAMES, STATS, TopicSpec
from hmnet_ros.nodes.core.lifecycle import ManagedNode
from hmnet_ros.nodes.core.outputs import DebugImageOutput
from hmnet_ros.nodes.core.parameters import NodeParameters
from hmnet_ros.nodes.core.process import steady_timer

ParametersT = TypeVar("ParametersT", bound=NodeParameters)
ResultT = TypeVar("ResultT", bound=Result)
_STOP_TIMEOUT_S = 15.0


class HmnetNode(ManagedNode, ABC, Generic[ParametersT, ResultT]):
    """Feeds a camera's topics to a model. A subclass publishes the results.

    Configuring loads the model, and activating subscribes. The executor's thread only queues
    messages. A worker thread decodes them, runs the model and calls :meth:`publish_result`.

    Args:
        name: The node's key in ``NODES``. The ROS node is called ``hmnet_<name>``.
        parameters: The class that declares its parameters.
        task: The task that its model must perform.
        label_info: The topic on which to publish the model's class names, if any.
    """

    steps_on_frames: ClassVar[bool] = False
    """Whether the model steps once a frame, and not once a window of events."""
    live: LiveStream
    """Exists while the node is configured."""

    def __init__(
        self,
        name: str,
        parameters: type[ParametersT],
        task: str,
        label_info: TopicSpec | None = None,
    ) -> None:
        super().__init__(f"hmnet_{name}")
        self._task = task
        self.settings: ParametersT = declare_parameters(self, parameters)
        follow_parameters(self, parameters, self.update_settings)
        self.configured = False
        self._label_info = label_info and advertise(self, label_info)
        self._stats = advertise(self, STATS)
        self._diagnostics, self._debug_image = Diagnostics(self), DebugImageOutput(self)
        self.create_service(Trigger, "~/reset", self._on_reset)
        self._core_share, self._max_threads = CoreShare(), torch.get_num_threads()
        self._inputs: list[Input] = []
        self._active_timers: list[Any] = []
        self._worker: Worker | None = None

    @abstractmethod
    def publish_result(self, result: ResultT, header: Header) -> None:
        """Publish one result. This is called on the worker's thread."""

    def make_engine(self, width: int, height: int, counters: Counters) -> AnyEngine:
        settings = replace(self.settings, threads=self._thread_count())
        return create_engine(settings, [self._task], width, height, counters)

    def policy(self) -> Policy:
        """What the stream does under overload."""
        settings = self.settings
        drops, cap_bytes = settings.overload == "drop", settings.max_queue_mb << 20
        return Policy(drops, cap_bytes, settings.min_publish_rate)

    def frame_id(self) -> str:
        """The frame id of the results."""
        return self.settings.frame_id or self.live.camera.frame_id

    def forget_stream(self) -> None:
        """Have the worker reset the model and the decoders before its next message."""
        self.live.soon(self.live.reset)

    def statuses(self) -> dict[str, Status]:
        """The diagnostic status of each part of the node."""
        return self._health.statuses()

    def score_threshold(self) -> float:
        """The threshold to publish with the class names. It is 0 if results have no scores."""
        return 0.0

    def update_settings(self, changes: dict[str, Any]) -> None:
        """Take new values of parameters. Raises :class:`SettingError` if one is not allowed."""
        self.settings = replace(self.settings, **changes)
        if self.configured:
            self.live.soon(
                partial(self.live.adjust, self.policy(), partial(apply_options, self.settings))
            )
            self._publish_classes()

    def configure(self) -> None:
        sensor = self.settings.expected_width, self.settings.expected_height
        self.live = LiveStream(self.make_engine, sensor, self, self.policy())
        self.configured, spec = True, self.live.engine.spec
        self.classes = spec.classes
        self._model_info = {
            "model": self.settings.model_name(self._task),
            "trained on": spec.trained_on,
            "uses frames": "yes" if spec.uses_frames else "no",
            "device": str(self.live.engine.device),
        }
        self._publish_classes()
        facts = (f"{key}: {value}" for key, value in self._model_info.items())
        self.get_logger().info("; ".join(facts))
        gc.collect()
        gc.freeze()  # or each full collection would walk all of torch, for 100 ms

    def activate(self) -> None:
        live = self.live
        self._worker = Worker(live, self._on_worker_error)
        self._inputs.append(Input(self, EVENTS, EVENT_LAYOUTS, live.receive))
        if self.settings.use_frames:
            images = {name: name for name in IMAGE_TYPES}
            self._inputs.append(Input(self, FRAMES, images, live.receive))
        self._statistics = StatsCollector(live)
        self._health = HealthMonitor(
            self,
            live,
            self._statistics,
            self._model_info["model"],
            self.steps_on_frames,
            *self._inputs,
        )
        self._active_timers = [
            steady_timer(self, SAMPLE_PERIOD_S, self._poll),
            steady_timer(self, diagnostics.PERIOD_S, self._publish_diagnostics),
        ]
        self.get_logger().info("listening to " + " and ".join(i.topic for i in self._inputs))

    def deactivate(self) -> None:
        while self._active_timers:
            self.destroy_timer(self._active_timers.pop())
        while self._inputs:
            self._inputs.pop().close()
        worker, self._worker = self._worker, None
        if worker is not None:
            worker.stop()
            self.live.clear()
            self.forget_stream()
        self._debug_image.pause()

    def clean_up(self) -> None:
        if self.configured:
            self.configured = False
            for name in {"live", "_statistics", "_health"} & vars(self).keys():
                delattr(self, name)
            gc.unfreeze()

    def stop(self) -> None:
        super().stop()
        self._core_share.close()

    def on_item(self, item: Events | Frame) -> None:
        self._debug_image.observe(item)

    def on_result(self, result: Result) -> None:
        sec, nanosec = divmod(self.live.camera.clock.stamp(result.t_ns), SECOND)
        # A wild camera clock must not raise here: a stamp's seconds have 31 bits.
        header = Header(stamp=Time(sec=sec % 2**31, nanosec=nanosec), frame_id=self.frame_id())
        self.publish_result(cast(ResultT, result), header)  # create_engine checked the task
        self._debug_image.offer(result, self.live.engine, header)

    def on_bad_message(self, error: MessageError) -> None:
        self.get_logger().warning(f"dropped a message: {error}", throttle_duration_sec=5.0)

    def _thread_count(self) -> int:
        return self.settings.threads or min(self._max_threads, self._core_share.cores())

    def _publish_classes(self) -> None:
        if self._label_info:
            names = [VisionClass(class_id=i, class_name=n) for i, n in enumerate(self.classes)]
            self._label_info.publish(LabelInfo(class_map=names, threshold=self.score_threshold()))

    def _on_reset(self, _: object, response: Any) -> Any:
        response.success = self._worker is not None
        if response.success:
            self.forget_stream()
        else:
            response.message = "the node is not active"
        return response

    def _on_worker_error(self, error: BaseException) -> None:
        try:
            status = Status(ERROR, "inference died", f"{error!r}: restart the node")
            self._diagnostics.publish({"stream": status}, self.frame_id(), self._model_info)
        finally:
            self.failure = error

    def _poll(self) -> None:
        """Publish the statistics, and follow changes among publishers and subscribers."""
        self._statistics.sample()
        if self._stats.get_subscription_count():
            header = Header(stamp=self.get_clock().now().to_msg(), frame_id=self.frame_id())
            self._stats.publish(self._statistics.message(self._model_info["model"], header))
        self._debug_image.follow_subscribers(self.settings.debug_rate)
        for source in self._inputs:
            source.follow_publisher()

    def _publish_diagnostics(self) -> None:
        live, threads = self.live, self._thread_count()
        live.soon(partial(_use_threads, threads))
        latency = f"{self._statistics.latencies_ms()[0]:.1f}"
        values = {**self._model_info, "threads": threads, "median latency (ms)": latency}
        values |= live.counters.faults()
        self._diagnostics.publish(self.statuses(), self.frame_id(), values)


def _use_threads(count: int) -> None:
    """Set torch's thread count, but only if it differs: setting it empties oneDNN's caches."""
    if count != torch.get_num_threads():
        torch.set_num_threads(count)


class Worker:
    """The thread that runs a stream's model. If it fails, it calls ``on_error``."""

    def __init__(self, live: LiveStream, on_error: Callable[[BaseException], None]) -> None:
        self._live, self._on_error = live, on_error
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._work, name="inference", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join(_STOP_TIMEOUT_S)
        if self._thread.is_alive():
            raise HmnetError(f"inference did not stop within {_STOP_TIMEOUT_S:g} s")

    def _work(self) -> None:
        try:
            while not self._stopping.is_set():
                self._live.work(timeout_s=0.1)
        except BaseException as error:
            self._on_error(error)
