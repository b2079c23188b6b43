"""Replays a recording through a node, in separate processes, and collects what it publishes."""

from __future__ import annotations

import json
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass, fields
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
from hmnet_ros.nodes.core.interfaces import DEPTH, DETECTIONS, LABELS, TRACK
from hmnet_ros.nodes.core.process import isolate, message_class, ros_running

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
        return Counters(
            **{field.name: getattr(self.stats, field.name) for field in fields(Counters)}
        )

    def results(self, classes: Sequence[str]) -> list[Result]:
        """The messages as :class:`Perceiver` would give them, in event time."""
        return [
            _as_result(message, classes, self.stats.clock_offset_ns) for message in self.messages
        ]

    def summary(self) -> str:
        """A few lines for the terminal: input, output, latency, memory and faults."""
        stats, counters = self.stats, self.counters
        warm_up = f", of which {WARM_UP_STEPS} warm up"
        warm_up *= not any(isinstance(message, msg.Track) for message in self.messages[:1])
        faults = ", ".join(f"{n} {name.replace('_', ' ')}" for name, n in counters.faults().items())
        return (
            f"model      {stats.model}\n"
            f"input      {counters.events} events in {counters.messages} packets, "
            f"{counters.frames} frames\n"
            f"output     {len(self.messages)} results from {counters.steps} steps{warm_up}\n"
            f"latency    median {stats.latency_median_ms:.1f} ms, "
            f"p99 {stats.latency_p99_ms:.1f} ms, "
            f"worst {stats.latency_max_ms:.1f} ms, "
            "from a packet's arrival to its last result\n"
            f"memory     {stats.peak_memory_bytes / 1e6:.0f} MB at the peak\n"
            f"faults     {faults or 'none'}"
        )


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
    """Subscribes to a node's results and statistics. ROS must be running."""

    def __init__(self, task: str, namespace: str = "") -> None:
        self.node = rclpy.create_node(f"hmnet_{task}_listener")
        self.stats: Any = None
        self._received: list[bytes] = []
        name, topic = f"{namespace}/hmnet_{task}", _OUTPUTS[task]
        self._type = message_class(topic.type)
        self.node.create_subscription(
            self._type, topic.name.replace("~", name), self.on_result, 10_000, raw=True
        )
        self.node.create_subscription(msg.Stats, f"{name}/stats", self._on_stats, 1)
        self._executor = SingleThreadedExecutor()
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


def replay_through_node(
    task: str, play_arguments: Sequence[str], parameters: Mapping[str, object]
) -> NodeOutput:
    """Play a recording into a fresh node. ROS must be running.

    Args:
        task: The node's key in ``NODES``.
        play_arguments: The arguments of ``hmnet play``.
        parameters: The node's parameters.
    """
    with (
        closing(Listener(task)) as listener,
        started(f"hmnet_ros.nodes.{task}", *node_arguments(parameters)) as node,
    ):

        def wait(done: Callable[[], object]) -> None:
            listener.wait(lambda: done() or node.poll() is not None)
            if node.poll() is not None:
                raise HmnetError("the node stopped; its error is printed above")

        wait(lambda: listener.stats)
        with started("hmnet_ros.cli", "play", *TO_NODE, *play_arguments) as player:
            wait(lambda: player.poll() is not None)
        if player.returncode:
            raise HmnetError("the player stopped; its error is printed above")
        return listener.finish()


def play_through_nodes(
    play_arguments: Sequence[str],
    sensor: tuple[int, int],
    tasks: Mapping[str, ModelOptions],
    **parameters: str,
) -> list[NodeOutput]:
    """Run ``hmnet play`` into each task's node in turn, isolated from all other nodes."""
    size = {"expected_width": sensor[0], "expected_height": sensor[1]}
    isolate()
    with ros_running():
        return [
            replay_through_node(task, play_arguments, asdict(options) | size | parameters)
            for task, options in tasks.items()
        ]
