"""What the nodes that run a model share: its inputs, its worker, its settings and its reports."""

from __future__ import annotations

import gc
from abc import ABC, abstractmethod
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from builtin_interfaces.msg import Time
from std_msgs.msg import Header
from std_srvs.srv import Trigger
from vision_msgs.msg import LabelInfo, VisionClass

from hmnet_ros.common.system import CoreShare
from hmnet_ros.errors import MessageError
from hmnet_ros.events import SECOND, Events, Frame
from hmnet_ros.events.counters import Counters
from hmnet_ros.events.messages import EVENT_LAYOUTS, IMAGE_TYPES
from hmnet_ros.inference import AnyEngine, Result
from hmnet_ros.inference.factory import apply_options, create_engine
from hmnet_ros.inference.live.overload import Policy
from hmnet_ros.inference.live.stream import LiveStream
from hmnet_ros.nodes.core import diagnostics, statistics
from hmnet_ros.nodes.core.declaring import declare_parameters, follow_parameters
from hmnet_ros.nodes.core.diagnostics import ERROR, Diagnostics, Status
from hmnet_ros.nodes.core.health import Health
from hmnet_ros.nodes.core.inputs import Input
from hmnet_ros.nodes.core.interfaces import EVENTS, FRAMES, STATS, Topic
from hmnet_ros.nodes.core.managed import ManagedNode
from hmnet_ros.nodes.core.parameters import NODES
from hmnet_ros.nodes.core.preview import Preview
from hmnet_ros.nodes.core.runtime import steady_timer
from hmnet_ros.nodes.core.topics import advertise
from hmnet_ros.nodes.core.worker import Worker


class HmnetNode(ManagedNode, ABC):
    """Configuring loads the model; activating subscribes. Inference has a thread of its own.

    Args:
        task: What its model must serve.
        classes: Where to name them, if anywhere.
        name: Its key in ``NODES``, where that is not the task.
    """

    live: LiveStream

    def __init__(self, task: str, classes: Topic | None = None, name: str = "") -> None:
        super().__init__(f"hmnet_{name or task}")
        self._task = task
        self.settings: Any = declare_parameters(self, NODES[name or task])
        follow_parameters(self, NODES[name or task], self.change)
        self.configured = False
        self._label_info = classes and advertise(self, classes)
        self._stats = advertise(self, STATS)
        self._diagnostics, self._preview = Diagnostics(self), Preview(self)
        self.create_service(Trigger, "~/reset", self._on_reset)
        self._share, self._max_threads = CoreShare(), torch.get_num_threads()
        self._inputs: list[Input] = []
        self._periodic: list[Any] = []
        self._worker: Worker | None = None

    @abstractmethod
    def publish_result(self, result: Any, header: Header) -> None:
        """Called on the worker's thread."""

    def make_engine(self, width: int, height: int, counters: Counters) -> AnyEngine:
        settings = replace(self.settings, threads=self._threads())
        return create_engine(settings, self._task, width, height, counters)

    def policy(self) -> Policy:
        settings = self.settings
        drops, cap_bytes = settings.overload == "drop", settings.max_queue_mb << 20
        return Policy(drops, cap_bytes, settings.min_publish_rate)

    def frame_id(self) -> str:
        """That of the results."""
        return self.settings.frame_id or self.live.camera.frame_id

    def forget_stream(self) -> None:
        """Have the worker start afresh before its next message."""
        self.live.soon(self.live.reset)

    def statuses(self) -> dict[str, Status]:
        """On each part of the node."""
        return self._health.statuses()

    def change(self, changes: dict[str, Any]) -> None:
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
        self._about = {
            "model": self.settings.model_name(self._task),
            "trained on": spec.trained_on,
            "uses frames": "yes" if spec.uses_frames else "no",
            "device": str(self.live.engine.device),
        }
        self._publish_classes()
        self.get_logger().info("; ".join(f"{key}: {value}" for key, value in self._about.items()))
        gc.collect()
        gc.freeze()  # or each full collection would walk all of torch, for 100 ms

    def activate(self) -> None:
        live = self.live
        self._worker = Worker(live, self._on_death)
        self._inputs.append(Input(self, EVENTS, EVENT_LAYOUTS, live.receive))
        if self.settings.use_frames:
            images = {name: name for name in IMAGE_TYPES}
            self._inputs.append(Input(self, FRAMES, images, live.receive))
        self._statistics = statistics.StatsCollector(live)
        self._health = Health(self, live, self._statistics, self._about["model"], *self._inputs)
        self._periodic = [
            steady_timer(self, statistics.PERIOD_S, self._look_around),
            steady_timer(self, diagnostics.PERIOD_S, self._report),
        ]
        self.get_logger().info("listening to " + " and ".join(i.topic for i in self._inputs))

    def deactivate(self) -> None:
        while self._periodic:
            self.destroy_timer(self._periodic.pop())
        while self._inputs:
            self._inputs.pop().close()
        worker, self._worker = self._worker, None
        if worker is not None:
            worker.stop()
            self.live.clear()
            self.forget_stream()
        self._preview.pause()

    def clean_up(self) -> None:
        if self.configured:
            self.configured = False
            for name in {"live", "_meter", "_health"} & vars(self).keys():
                delattr(self, name)
            gc.unfreeze()

    def stop(self) -> None:
        super().stop()
        self._share.close()

    def on_item(self, item: Events | Frame) -> None:
        self._preview.observe(item)

    def on_result(self, result: Result) -> None:
        sec, nanosec = divmod(self.live.camera.clock.stamp(result.t_ns), SECOND)
        # A wild camera clock must not raise here: a stamp's seconds have 31 bits.
        header = Header(stamp=Time(sec=sec % 2**31, nanosec=nanosec), frame_id=self.frame_id())
        self.publish_result(result, header)
        self._preview.offer(result, self.live.engine, header)

    def on_bad_message(self, error: MessageError) -> None:
        self.get_logger().warning(f"dropped a message: {error}", throttle_duration_sec=5.0)

    def _threads(self) -> int:
        return self.settings.threads or min(self._max_threads, self._share.cores())

    def _publish_classes(self) -> None:
        if self._label_info:
            names = [VisionClass(class_id=i, class_name=n) for i, n in enumerate(self.classes)]
            detects = self._task == "detection"
            threshold = (
                float(self.settings.score_threshold or self.live.engine.spec.score_threshold)
                if detects
                else 0.0
            )
            self._label_info.publish(LabelInfo(class_map=names, threshold=threshold))

    def _on_reset(self, _: object, response: Any) -> Any:
        response.success = self._worker is not None
        if response.success:
            self.forget_stream()
        else:
            response.message = "the node is not active"
        return response

    def _on_death(self, error: BaseException) -> None:
        try:
            status = Status(ERROR, "inference died", f"{error!r}: restart the node")
            self._diagnostics.publish({"stream": status}, self.frame_id(), self._about)
        finally:
            self.failure = error

    def _look_around(self) -> None:
        self._statistics.sample()
        if self._stats.get_subscription_count():
            header = Header(stamp=self.get_clock().now().to_msg(), frame_id=self.frame_id())
            self._stats.publish(self._statistics.stats(self._about["model"], header))
        self._preview.follow_subscribers(self.settings.debug_rate)
        for source in self._inputs:
            source.follow_publisher()

    def _report(self) -> None:
        live, threads = self.live, self._threads()
        live.soon(partial(_use_threads, threads))
        latency = f"{self._meter.latencies_ms()[0]:.1f}"
        values = {**self._about, "threads": threads, "median latency (ms)": latency}
        values |= live.counters.faults()
        self._diagnostics.publish(self.statuses(), self.frame_id(), values)


def _use_threads(count: int) -> None:
    """On the calling thread. Setting the number empties oneDNN's caches, even if it is the same."""
    if count != torch.get_num_threads():
        torch.set_num_threads(count)
