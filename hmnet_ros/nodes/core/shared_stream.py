"""One model on one camera's topics, which serves a node with each of its heads."""

from __future__ import annotations

import gc
import sys
import threading
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from hmnet_ros.common.system import CoreShare, default_threads, return_freed_memory
from hmnet_ros.errors import CalibrationError, HmnetError, MessageError
from hmnet_ros.events import Events, Frame
from hmnet_ros.events.counters import Counters
from hmnet_ros.events.messages import EVENT_LAYOUTS
from hmnet_ros.geometry.calibration import Calibration, pinhole
from hmnet_ros.geometry.camera_model import check_calibration
from hmnet_ros.geometry.registration import FrameRegistration
from hmnet_ros.inference import AnyEngine, Result
from hmnet_ros.inference.factory import apply_options, create_engine
from hmnet_ros.inference.live.stream import LiveStream
from hmnet_ros.nodes.core.health import SAMPLE_PERIOD_S
from hmnet_ros.nodes.core.inputs import (
    IMAGE_LAYOUTS,
    CalibrationInput,
    Input,
    frame_calibration_topic,
)
from hmnet_ros.nodes.core.interfaces import EVENTS, FRAMES, WITH_A_MODEL
from hmnet_ros.nodes.core.parameters import NodeParameters, shared_model
from hmnet_ros.nodes.core.process import steady_timer
from hmnet_ros.nodes.core.receiver import Receiver
from hmnet_ros.render.result_messages import warm_up_messages

if TYPE_CHECKING:
    from hmnet_ros.nodes.core.base import AnyNode

OWN_PARAMETERS = frozenset(
    {"model", "publish_rate", "score_threshold", "frame_id", "debug_rate", "autostart"}
)
"""The parameters in which the nodes of one stream may differ."""
_OF_THE_LENS = ("calibration", "focal_px")
"""It is enough to give these to one of the nodes."""
_STOP_TIMEOUT_S = 15.0
_NOT_YET = object()
"""Unlike any calibration, and unlike None."""


class SharedStream:
    """Decodes the messages once and steps the memories once, however many nodes it serves.

    The model is loaded while any of its nodes is configured, and runs while any is active. Only
    the heads of active nodes run. The subscriptions belong to the first node.
    """

    live: LiveStream
    calibration_input: CalibrationInput
    """These two exist while a node is configured."""

    def __init__(self) -> None:
        self.nodes: list[AnyNode] = []
        self.inputs: list[Input] = []
        self.calibration: Calibration | None = None
        """A pinhole camera if ``focal_px`` is set, and else the camera's own, if it has one."""
        self.calibration_fault = ""
        """Why the camera has none of its own."""
        self._calibrated_by: object = _NOT_YET
        self._alignment = ""
        self._configured: set[str] = set()
        self._active: dict[str, AnyNode] = {}
        self._core_share = CoreShare()
        self._receiver: Receiver | None = None
        self._worker: Worker | None = None

    @property
    def settings(self) -> NodeParameters:
        """Those of the first node, with the lens and the model of all."""
        first = self.nodes[0]
        given = ((name, getattr(n.settings, name)) for n in self.nodes for name in _OF_THE_LENS)
        changes = {name: value for name, value in given if value}
        if len(self.nodes) > 1:
            changes["model"] = shared_model(first.task, first.settings.model)
        return replace(first.settings, **changes)

    def can_serve(self, node: AnyNode) -> bool:
        """Whether a node asks for the same model, topics and settings as those that it has."""
        theirs, ours = _needs(node), _needs(self.nodes[0])
        lenses = ((getattr(node.settings, n), getattr(self.settings, n)) for n in _OF_THE_LENS)
        return theirs == ours and all(a == b or not (a and b) for a, b in lenses)

    def is_active(self, node: AnyNode) -> bool:
        return node.task in self._active

    def thread_count(self) -> int:
        return self.nodes[0].settings.threads or min(default_threads(), self._core_share.cores())

    def configure(self, node: AnyNode) -> None:
        if not self._configured:
            self._load()
        self._configured.add(node.task)

    def activate(self, node: AnyNode) -> None:
        self._active = self._active | {node.task: node}  # a new one, as the worker reads it
        self.adjust()
        if self._worker is None:
            assert self._receiver is not None
            self._worker = Worker(self.live, self._on_error)
            # One timer for all nodes, as the executor takes a millisecond for each wake-up.
            self._timer = steady_timer(self.nodes[0], SAMPLE_PERIOD_S, self._poll)
            self.inputs.append(Input(self._receiver, EVENTS, EVENT_LAYOUTS, self.live.receive))
            if self.settings.use_frames:
                self.inputs.append(Input(self._receiver, FRAMES, IMAGE_LAYOUTS, self.live.receive))

    def deactivate(self, node: AnyNode) -> None:
        self._active = {task: each for task, each in self._active.items() if each is not node}
        if self._active:
            self.adjust()
        elif self._worker is not None:
            self.nodes[0].destroy_timer(self._timer)
            while self.inputs:
                self.inputs.pop().close()
            worker, self._worker = self._worker, None
            worker.stop()
            self.live.clear()
            node.forget_stream()

    def clean_up(self, node: AnyNode) -> None:
        self._configured.discard(node.task)
        if not self._configured and self._receiver is not None:
            receiver, self._receiver = self._receiver, None
            receiver.close()
            self.__dict__.pop("live", None)
            gc.unfreeze()

    def close(self) -> None:
        """Give up the stream's share of the cores, unless a node still needs it."""
        if not self._configured:
            self._core_share.close()

    def adjust(self) -> None:
        """Have the worker follow the nodes' present parameters and states."""
        if self._configured:
            self.live.soon(partial(self.live.adjust, self.nodes[0].policy(), self._adjust_engine))

    def follow_core_share(self) -> None:
        """Have a model that runs in torch leave cores to the nodes that have started since."""
        self.live.soon(partial(_use_threads, self.thread_count()))

    def before_items(self) -> None:
        """Follow the cameras' calibrations, which may arrive or change at any time."""
        live, info = self.live, self.calibration_input.info
        live.registration.frame_info = self._frame_calibration and self._frame_calibration.info
        if info is self._calibrated_by:
            return
        self._calibrated_by = live.registration.event_info = info
        focal_px, sensor = self.settings.focal_px, live.engine.sensor
        self.calibration, self.calibration_fault = None, ""
        try:
            check_calibration(info, sensor, self.calibration_input.source)
            self.calibration = Calibration.of(info)
        except CalibrationError as error:
            self.calibration_fault = str(error)
        if focal_px:
            self.calibration = pinhole(*sensor, focal_px)
        live.engine.configure(focal_px=self.calibration and self.calibration.focal_px)

    def on_item(self, item: Events | Frame) -> None:
        if isinstance(item, Frame):
            self._report_alignment()
        for node in self._active.values():
            node.on_item(item)

    def on_result(self, result: Result) -> None:
        if node := self._active.get(result.task):
            node.on_result(result)

    def on_bad_message(self, error: MessageError) -> None:
        logger = self.nodes[0].get_logger()
        logger.warning(f"dropped a message: {error}", throttle_duration_sec=5.0)

    def _load(self) -> None:
        first, settings = self.nodes[0], self.settings
        tasks = ", ".join(node.task for node in self.nodes)
        first.get_logger().info(f"loading {settings.model_name(first.task)} for {tasks}")
        self._receiver = Receiver(first, self._on_error)
        self.calibration_input = CalibrationInput(self._receiver, settings.calibration)
        topic = frame_calibration_topic(first) if settings.use_frames else None
        self._frame_calibration = topic and CalibrationInput(self._receiver, topic=topic)
        sensor = settings.expected_width, settings.expected_height
        self.live = LiveStream(
            self._make_engine,
            sensor,
            self,
            first.policy(),
            registration=FrameRegistration(settings),
        )
        warm_up_messages()
        gc.collect()
        return_freed_memory()
        gc.freeze()  # or each full collection would walk all the libraries, for up to 100 ms

    def _make_engine(self, width: int, height: int, counters: Counters) -> AnyEngine:
        options = replace(self.settings, threads=self.thread_count())
        engine = create_engine(options, [n.task for n in self.nodes], width, height, counters)
        self._adjust_engine(engine)
        self._calibrated_by = _NOT_YET
        return engine

    def _adjust_engine(self, engine: AnyEngine) -> None:
        for node in self.nodes:
            apply_options(node.settings, engine, node.task)
        engine.set_tasks(self._active)

    def _report_alignment(self) -> None:
        """Log how a separate camera's frames are used. A problem is left to the diagnostics."""
        registration = self.live.registration
        if self.live.camera.separate_frames and not registration.problem:
            if (text := registration.describe()) != self._alignment:
                self.nodes[0].get_logger().info(text)
            self._alignment = text

    def _poll(self) -> None:
        for source in self.inputs:
            source.follow_publisher()
        for node in self._active.values():
            node.poll()

    def _on_error(self, error: BaseException) -> None:
        for node in self.nodes:
            node.fail(error)


def _needs(node: AnyNode) -> dict[str, Any]:
    """All that a node asks of its stream, apart from the lens."""
    needs = asdict(node.settings)
    for name in (*OWN_PARAMETERS, *_OF_THE_LENS):
        del needs[name]
    needs["model"] = shared_model(node.task, node.settings.model)
    for topic in WITH_A_MODEL.inputs:
        name = node.resolve_topic_name(topic.name)
        qos = node.get_parameters_by_prefix(f"qos_overrides.{name}.subscription")
        needs[topic.name] = name, {policy: each.value for policy, each in qos.items()}
    return needs


def _use_threads(count: int) -> None:
    """Set torch's thread count, but only if it differs: setting it empties oneDNN's caches."""
    torch = sys.modules.get("torch")
    if torch and count != torch.get_num_threads():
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
