"""Runs a node as a process."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

import cv2
from rclpy.executors import SingleThreadedExecutor

from hmnet_ros.errors import HmnetError
from hmnet_ros.nodes.runtime import ros_running, steady_timer


class Program:
    """What :func:`run_node` asks of a node."""

    failure: BaseException | None = None
    """Any thread may set it, to end the process."""

    def start(self) -> None: ...
    def stop(self) -> None: ...


def run_node(node_class: Callable[[], Any]) -> int:
    """Run a node until it is interrupted. Returns the process's exit status."""
    cv2.setNumThreads(1)
    try:
        with ros_running(sys.argv):
            node = node_class()
            try:
                _spin(node)
            finally:
                node.stop()
                node.destroy_node()
    except KeyboardInterrupt:
        pass
    except HmnetError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    return 0


def _spin(node: Any) -> None:
    node.start()
    executor = SingleThreadedExecutor()
    executor.add_node(node)
    # Lets signals and failures be seen. A timeout would build a new timer for every message.
    steady_timer(node, 0.25, lambda: None)
    while node.failure is None:
        executor.spin_once()
    raise node.failure
