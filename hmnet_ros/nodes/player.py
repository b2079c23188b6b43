"""The node behind ``hmnet play``, which publishes a recording with its own timing and QoS."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from builtin_interfaces.msg import Time
from rclpy.duration import Duration
from rclpy.exceptions import InvalidTopicNameException
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rosgraph_msgs.msg import Clock

from hmnet_ros.errors import SettingError
from hmnet_ros.events import SECOND
from hmnet_ros.events.jumps import playback_wait_ns
from hmnet_ros.geometry.calibration import Calibration
from hmnet_ros.msg import Stats
from hmnet_ros.nodes.core.diagnostics import summary
from hmnet_ros.nodes.core.process import message_class
from hmnet_ros.recordings.calibrated import calibrated, calibrated_topics
from hmnet_ros.recordings.recording import BagMessage, Recording

_SETTLE_S = 0.5
"""A subscriber learns of a match later than the publisher, and may still switch message type."""
_READ_AHEAD = 64
_MAX_BACKLOG_MS = 100.0


class Player(Node):
    """Plays the camera's topics of one recording.

    Args:
        recording: What to play.
        renames: Maps a recorded topic to the name under which to publish it.
        clock: Whether to publish ``/clock``.
        follow: The stats topics of nodes. Playback pauses while one of those nodes is behind.
        calibration: A calibration to publish as ``camera_info``, in place of any that was recorded.
    """

    def __init__(
        self,
        recording: Recording,
        renames: Mapping[str, str],
        clock: bool = False,
        follow: Collection[str] = (),
        calibration: Calibration | None = None,
    ) -> None:
        super().__init__("hmnet_player", start_parameter_services=False)
        self._recording, self._outputs = recording, {}
        self._calibration = calibration
        topics = calibrated_topics(recording.topics) if calibration else recording.topics
        self._stats: dict[str, Any] = {}
        self._own_executor = SingleThreadedExecutor()
        self._own_executor.add_node(self)
        try:
            for name, type_name, reliable, depth in topics:
                reliability = (
                    ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT
                )
                qos = QoSProfile(depth=depth, reliability=reliability)
                self._outputs[name] = self.create_publisher(
                    message_class(type_name), renames.get(name) or name, qos
                )
            self._followed = [
                self.create_subscription(Stats, topic, partial(self._stats.__setitem__, topic), 1)
                for topic in follow
            ]
        except InvalidTopicNameException as error:
            raise SettingError(" ".join(str(error).split()).rstrip(" ^")) from error
        self._clock_output = self.create_publisher(Clock, "/clock", 10) if clock else None

    def wait_for_subscribers(self) -> None:
        """Wait until the events have a subscriber, and the nodes to follow have reported."""
        events = self._outputs[self._recording.topics[0].name]
        self.get_logger().info(f"waiting for a subscriber to {events.topic_name}")
        while not events.get_subscription_count() or len(self._stats) < len(self._followed):
            self._own_executor.spin_once(timeout_sec=0.02)
        time.sleep(_SETTLE_S)

    def play(self, rate: float = 1.0, loop: bool = False) -> None:
        """Return once the followed nodes have finished too, and print a summary of each."""
        self.get_logger().info(f"playing {self._recording.path}")
        due_s: float | None = None
        previous_ns = 0
        for entry in _read_ahead(self._bag_messages(loop)):
            # A longer gap is a jump, which may be one of years.
            elapsed_s = playback_wait_ns(entry.arrival_ns - previous_ns) / SECOND / rate
            due_s = time.monotonic() if due_s is None else due_s + elapsed_s + self._pause()
            previous_ns = entry.arrival_ns
            time.sleep(max(0.0, due_s - time.monotonic()))
            if self._clock_output is not None:
                sec, nanosec = divmod(entry.arrival_ns, SECOND)
                self._clock_output.publish(Clock(clock=Time(sec=sec, nanosec=nanosec)))
            self._outputs[entry.topic].publish(entry.message.data)
        for publisher in self._outputs.values():
            publisher.wait_for_all_acked(Duration(seconds=2))
        # Subscribers discard what they have not yet taken from a publisher that has left.
        self._listen(_SETTLE_S)
        while self._is_behind(0):
            self._listen(0.1)
        if self._followed:
            self._listen(_SETTLE_S)  # for their last results to reach a recorder or 3D boxes
        for topic, stats in sorted(self._stats.items()):
            if stats.model:  # a recorder has none
                print(f"node       {topic.removesuffix('/stats')}\n{summary(stats)}", flush=True)

    def _listen(self, duration_s: float) -> None:
        until_s = time.monotonic() + duration_s
        while (left_s := until_s - time.monotonic()) > 0:
            self._own_executor.spin_once(timeout_sec=left_s)

    def _bag_messages(self, loop: bool) -> Iterator[BagMessage]:
        while True:
            messages = self._recording.ros2_messages(
                lambda text: self.get_logger().warning(text, throttle_duration_sec=5.0)
            )
            yield from calibrated(messages, self._calibration) if self._calibration else messages
            if not loop:
                return

    def _is_behind(self, limit_ms: float = _MAX_BACKLOG_MS) -> bool:
        return any(
            stats.backlog_ms > limit_ms and self.count_publishers(self.resolve_topic_name(topic))
            for topic, stats in self._stats.items()
        )

    def _pause(self) -> float:
        """Wait while a followed node is behind, and return for how long."""
        if self._followed:
            self._own_executor.spin_once(timeout_sec=0)
        if not self._is_behind():
            return 0.0
        started_s = time.monotonic()
        while self._is_behind():
            self._own_executor.spin_once(timeout_sec=0.1)
        return time.monotonic() - started_s


def _read_ahead(entries: Iterator[BagMessage]) -> Iterator[BagMessage]:
    """Read on another thread, so that unpacking a compressed chunk does not upset the timing."""
    with ThreadPoolExecutor(1) as reader:
        pending = deque(reader.submit(next, entries, None) for _ in range(_READ_AHEAD))
        pending[-1].exception()
        while (entry := pending.popleft().result()) is not None:
            yield entry
            pending.append(reader.submit(next, entries, None))
