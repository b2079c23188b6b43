"""The base class of the nodes that run a model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from typing import Any, ClassVar, Generic, TypeVar, cast

from rclpy.parameter import Parameter
from std_msgs.msg import Header as RosHeader
from std_srvs.srv import Trigger

from hmnet_ros.events import SECOND, Events, Frame
from hmnet_ros.events.messages import Header
from hmnet_ros.inference import Result
from hmnet_ros.inference.live.overload import Policy
from hmnet_ros.inference.live.stream import LiveStream
from hmnet_ros.nodes.core import diagnostics
from hmnet_ros.nodes.core.declare import advertise, declare_parameters, follow_parameters
from hmnet_ros.nodes.core.diagnostics import ERROR, Diagnostics, Status
from hmnet_ros.nodes.core.health import SAMPLE_PERIOD_S, HealthMonitor, StatsCollector
from hmnet_ros.nodes.core.interfaces import INTERFACES, STATS
from hmnet_ros.nodes.core.lifecycle import ManagedNode
from hmnet_ros.nodes.core.outputs import DebugImageOutput, ResultOutput
from hmnet_ros.nodes.core.parameters import NODES, NodeParameters
from hmnet_ros.nodes.core.shared_stream import OWN_PARAMETERS, SharedStream

ParametersT = TypeVar("ParametersT", bound=NodeParameters)
ResultT = TypeVar("ResultT", bound=Result)
_POLLS_PER_DIAGNOSIS = round(diagnostics.PERIOD_S / SAMPLE_PERIOD_S)
_STAMP_RANGE_NS = 2**31 * SECOND
"""A stamp's seconds have 31 bits, and a wild camera clock must not raise an error."""


class HmnetNode(ManagedNode, Generic[ParametersT, ResultT]):
    """Publishes the results of one head of a model that runs on a camera's topics.

    Configuring loads the model, and activating subscribes. The receiver's thread only queues
    messages. A worker thread decodes them, runs the model and calls :meth:`publish_result`.

    Args:
        peers: The nodes that the process already has. If it can, it shares the stream of one.
        arguments: ROS arguments for this node alone.
    """

    key: ClassVar[str]
    """The node's key in ``NODES`` and ``INTERFACES``. The ROS node is called ``hmnet_<key>``."""
    task: ClassVar[str]
    steps_on_frames: ClassVar[bool] = False
    """Whether the model steps once a frame, and not once a window of events."""

    def __init__(self, peers: Sequence[AnyNode] = (), arguments: list[str] | None = None) -> None:
        super().__init__(f"hmnet_{self.key}", arguments)
        self.settings = cast(ParametersT, declare_parameters(self, NODES[self.key]))
        follow_parameters(self, NODES[self.key], self.update_settings)
        self.configured = False
        self.output = ResultOutput(self, INTERFACES[self.key].outputs)
        self._stats = advertise(self, STATS)
        self._diagnostics, self._debug_image = Diagnostics(self), DebugImageOutput(self)
        self.create_service(Trigger, "~/reset", self._on_reset)
        self._model_info: dict[str, str] = {}
        fitting = (peer.stream for peer in peers if peer.stream.can_serve(self))
        self.stream: SharedStream = next(fitting, None) or SharedStream()
        self.stream.nodes.append(self)

    @property
    def live(self) -> LiveStream:
        """Exists while the node is configured."""
        return self.stream.live

    def publish_result(self, result: ResultT, header: Header) -> None:
        """Publish one result. This is called on the worker's thread."""
        spec = self.live.engine.specs[self.task]
        self.output.publish(result, spec, header, self.stream.calibration)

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
        for name in changes.keys() - OWN_PARAMETERS:  # these hold for all the stream's nodes
            value = getattr(self.settings, name)
            for peer in self.stream.nodes:
                if getattr(peer.settings, name) != value:
                    peer.set_parameters([Parameter(name, value=value)])
        self.stream.adjust()
        if self.configured:
            self._publish_classes()

    def configure(self) -> None:
        self.stream.configure(self)
        self.configured, spec = True, self.live.engine.specs[self.task]
        self._model_info = {
            "model": self.settings.model_name(self.task),
            "trained on": spec.trained_on,
            "uses frames": "yes" if spec.uses_frames else "no",
            "device": str(self.live.engine.device),
        }
        self._publish_classes()
        facts = (f"{key}: {value}" for key, value in self._model_info.items())
        self.get_logger().info("; ".join(facts))

    def activate(self) -> None:
        self.stream.activate(self)
        inputs, model = self.stream.inputs, self._model_info["model"]
        self._statistics = StatsCollector(self.live, self.task)
        self._health = HealthMonitor(
            self, self.live, self._statistics, model, self.steps_on_frames, *inputs
        )
        self._polls = count(1)
        self.get_logger().info("listening to " + " and ".join(each.topic for each in inputs))

    def deactivate(self) -> None:
        self.stream.deactivate(self)
        self._debug_image.pause()

    def clean_up(self) -> None:
        self.configured = False
        for name in ("_statistics", "_health"):  # they would keep the model alive
            self.__dict__.pop(name, None)
        self.stream.clean_up(self)

    def stop(self) -> None:
        super().stop()
        self.stream.close()

    def fail(self, error: BaseException) -> None:
        """Report that a thread of the stream has died, and end the process."""
        try:
            status = Status(ERROR, "inference died", f"{error!r}: restart the node")
            self._diagnostics.publish({"stream": status}, self.frame_id(), self._model_info)
        finally:
            self.failure = error

    def on_item(self, item: Events | Frame) -> None:
        self._debug_image.observe(item, self.live.registration.covered)

    def on_result(self, result: Result) -> None:
        stamp_ns = self.live.camera.clock.stamp(result.t_ns) % _STAMP_RANGE_NS
        header = Header(stamp_ns, self.frame_id())
        self.publish_result(cast(ResultT, result), header)  # the stream goes by the result's task
        self._debug_image.offer(result, self.live.engine, header)

    def poll(self) -> None:
        """Report, and follow changes among the subscribers. The stream calls this regularly."""
        self._statistics.sample()
        if self._stats.get_subscription_count():
            header = RosHeader(stamp=self.get_clock().now().to_msg(), frame_id=self.frame_id())
            self._stats.publish(self._statistics.message(self._model_info["model"], header))
        self._debug_image.follow_subscribers(self.settings.debug_rate)
        if next(self._polls) % _POLLS_PER_DIAGNOSIS == 0:
            self._publish_diagnostics()

    def _publish_classes(self) -> None:
        self.output.publish_classes(self.live.engine.specs[self.task], self.score_threshold())

    def _on_reset(self, _: object, response: Any) -> Any:
        response.success = self.stream.is_active(self)
        if response.success:
            self.forget_stream()
        else:
            response.message = "the node is not active"
        return response

    def _publish_diagnostics(self) -> None:
        self.stream.follow_core_share()
        values: dict[str, object] = {
            **self._model_info,
            "threads": self.stream.thread_count(),
            "median latency (ms)": f"{self._statistics.latencies_ms()[0]:.1f}",
            **self.live.counters.faults(),
        }
        self._diagnostics.publish(self.statuses(), self.frame_id(), values)


AnyNode = HmnetNode[Any, Any]
