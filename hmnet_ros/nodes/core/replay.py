"""Replays a recording through nodes in another process, and collects what they publish."""

from __future__ import annotations

import json
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, get_args

import numpy as np
import rclpy
from cv_bridge import CvBridge
from rclpy.executors import SingleThreadedExecutor
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import Image

from hmnet_ros import msg
from hmnet_ros.common.options import ModelOptions
from hmnet_ros.errors import HmnetError
from hmnet_ros.events import SECOND
from hmnet_ros.events.counters import Counters
from hmnet_ros.inference import Depth, Detections, Result, Segmentation, Track
from hmnet_ros.inference.tracker import TrackState
from hmnet_ros.models.hmnet import WARM_UP_STEPS
from hmnet_ros.nodes.core.conversions import corners
from hmnet_ros.nodes.core.diagnostics import counters_of, summary
from hmnet_ros.nodes.core.interfaces import DEPTH, DETECTIONS, LABELS, TRACK
from hmnet_ros.nodes.core.parameters import shared_model
from hmnet_ros.nodes.core.process import isolate, message_class, ros_running
from hmnet_ros.nodes.launch.parameter_files import write_parameters

_OUTPUTS = {
    "detection": DETECTIONS,
    "autoware": DETECTIONS,
    "segmentation": LABELS[0],
    "depth": DEPTH[0],
    "tracking": TRACK,
}
TO_NODE = (
    "--publish-events=/events",
    "--publish-images=/image_raw",
    "--publish-camera-info=/camera_info",
)
"""Options that make ``hmnet play`` feed a node that has no remappings."""


@dataclass(frozen=True)
class NodeOutput:
    """What a node published while a recording played."""

    messages: list[Any]
    """Every result that arrived."""
    stats: Any
    """The node's last ``Stats``."""

    @property
    def counters(self) -> Counters:
        return counters_of(self.stats)

    def results(self, classes: Sequence[str]) -> list[Result]:
        """The messages as :class:`Perceiver` would give them, in event time."""
        return [
            _as_result(message, classes, self.stats.clock_offset_ns) for message in self.messages
        ]

    def summary(self) -> str:
        """A few lines for the terminal: input, output, latency, memory and faults."""
        is_tracker = any(isinstance(message, msg.Track) for message in self.messages[:1])
        return summary(self.stats, 0 if is_tracker else WARM_UP_STEPS)


def _as_result(message: Any, classes: Sequence[str], offset_ns: int) -> Result:
    t_ns = message.header.stamp.sec * SECOND + message.header.stamp.nanosec - offset_ns
    if isinstance(message, Image):
        pixels = CvBridge().imgmsg_to_cv2(message)
        return Segmentation(t_ns, pixels) if message.encoding == "mono8" else Depth(t_ns, pixels)
    if isinstance(message, msg.Track):
        state = get_args(TrackState)[message.state]
        return Track(t_ns, message.box, message.score, state, message.target)
    hypotheses = [d.results[0].hypothesis for d in message.detections]
    return Detections(
        t_ns,
        np.array([corners(d.bbox) for d in message.detections], np.float32).reshape(-1, 4),
        np.array([hypothesis.score for hypothesis in hypotheses], np.float32),
        np.array([classes.index(hypothesis.class_id) for hypothesis in hypotheses], np.int64),
        np.array([int(detection.id) for detection in message.detections], np.int64),
    )


class Listener:
    """Subscribes to a node's results and statistics. ROS must be running.

    A listener that is made ``beside`` another is served whenever either of them waits.
    """

    def __init__(self, task: str, namespace: str = "", beside: Listener | None = None) -> None:
        self.node = rclpy.create_node(f"hmnet_{task}_listener", start_parameter_services=False)
        self.stats: Any = None
        self._received: list[bytes] = []
        name, topic = f"{namespace}/hmnet_{task}", _OUTPUTS[task]
        self._type = message_class(topic.type)
        self.node.create_subscription(
            self._type, topic.name.replace("~", name), self.on_result, 10_000, raw=True
        )
        self.node.create_subscription(msg.Stats, f"{name}/stats", self._on_stats, 1)
        self._executor: Any = beside._executor if beside else SingleThreadedExecutor()
        self._executor.add_node(self.node)

    def on_result(self, data: bytes) -> None:
        self._received.append(data)

    def _on_stats(self, stats: Any) -> None:
        self.stats = stats

    def spin(self, timeout_s: float) -> None:
        self._executor.spin_once(timeout_sec=timeout_s)

    def wait(self, done: Callable[[], object], timeout_s: float = np.inf) -> None:
        deadline_s = time.monotonic() + timeout_s
        while not done():
            if time.monotonic() > deadline_s:
                raise HmnetError(f"the node did not answer within {timeout_s:g} s")
            self.spin(0.05)

    def finish(self, timeout_s: float = 120) -> NodeOutput:
        """Wait until the node is idle and all its results are in."""
        self.stats = None
        self.wait(lambda: self.stats and not self.stats.backlog_ms, timeout_s)
        self.wait(
            lambda: len(self._received) >= self.stats.outputs - self.stats.withheld_outputs, 10
        )
        return NodeOutput(
            [deserialize_message(data, self._type) for data in self._received], self.stats
        )

    def close(self) -> None:
        self._executor.shutdown()
        self.node.destroy_node()


@contextmanager
def started(module: str, *arguments: str) -> Iterator[subprocess.Popen[bytes]]:
    """Run a Python module in its own process, and interrupt it when the block ends."""
    with subprocess.Popen([sys.executable, "-m", module, *arguments]) as process:
        try:
            yield process
        finally:
            process.send_signal(signal.SIGINT)
            try:
                process.wait(20)
            except subprocess.TimeoutExpired:
                process.kill()


def node_arguments(parameters: Mapping[str, object]) -> list[str]:
    """The command-line arguments that set these parameters."""
    assignments = (
        f"{name}:={json.dumps(value, ensure_ascii=False)}" for name, value in parameters.items()
    )
    return ["--ros-args", *(word for assignment in assignments for word in ("-p", assignment))]


def replay_through_nodes(
    play_arguments: Sequence[str], nodes: Mapping[str, Mapping[str, object]]
) -> list[NodeOutput]:
    """Play a recording once into a fresh process with these nodes. ROS must be running.

    Args:
        play_arguments: The arguments of ``hmnet play``.
        nodes: Each node's parameters, by its key in ``NODES``. Several must be HMNet's tasks.
    """
    with ExitStack() as stack:
        listeners: list[Listener] = []
        for task in nodes:
            listener = Listener(task, beside=listeners[0] if listeners else None)
            listeners.append(stack.enter_context(closing(listener)))
        folder = Path(stack.enter_context(TemporaryDirectory()))
        process = stack.enter_context(started(*_command(nodes, folder)))

        def wait(done: Callable[[], object]) -> None:
            listeners[0].wait(lambda: done() or process.poll() is not None)
            if process.poll() is not None:
                raise HmnetError("the node stopped; its error is printed above")

        wait(lambda: all(listener.stats for listener in listeners))
        with started("hmnet_ros.cli", "play", *TO_NODE, *play_arguments) as player:
            wait(lambda: player.poll() is not None)
        if player.returncode:
            raise HmnetError("the player stopped; its error is printed above")
        return [listener.finish() for listener in listeners]


def _command(nodes: Mapping[str, Mapping[str, object]], folder: Path) -> list[str]:
    """The module and the arguments that start these nodes in one process."""
    if len(nodes) == 1:
        ((task, parameters),) = nodes.items()
        return [f"hmnet_ros.nodes.{task}", *node_arguments(parameters)]
    words = ["hmnet_ros.nodes.perception"]
    for task, parameters in nodes.items():
        write_parameters(folder / task, "/**", parameters)
        words += [f"--{task}", str(folder / task)]
    return words


def play_through_nodes(
    play_arguments: Sequence[str],
    sensor: tuple[int, int],
    tasks: Mapping[str, ModelOptions],
    **parameters: str,
) -> list[NodeOutput]:
    """Run ``hmnet play`` into the tasks' nodes, isolated from all other nodes.

    Tasks that share a model run together. The others take turns, so that none adds to another's
    latency.
    """
    size = {"expected_width": sensor[0], "expected_height": sensor[1]}
    groups: dict[str, dict[str, dict[str, object]]] = {}
    for task, options in tasks.items():
        group = groups.setdefault(shared_model(task, options.model), {})
        group[task] = asdict(options) | size | parameters
    isolate()
    outputs: dict[str, NodeOutput] = {}
    with ros_running():
        for nodes in groups.values():
            outputs |= zip(nodes, replay_through_nodes(play_arguments, nodes), strict=True)
    return [outputs[task] for task in tasks]
