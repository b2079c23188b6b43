"""Runs a node as a process."""

from __future__ import annotations

import sys
import threading
import traceback
from collections.abc import Callable
from typing import Any

import cv2
from rclpy.executors import SingleThreadedExecutor

from hmnet_ros.errors import HmnetError
from hmnet_ros.nodes.core.runtime import ros_running, steady_timer
from hmnet_ros.nodes.launch.plan import CANNOT_START, DIED


class Program:
    """What :func:`run_node` asks of a node."""

    failure: BaseException | None = None
    """Any thread may set it, to end the process."""

    def start(self) -> None: ...
    def stop(self) -> None: ...


def run_node(node_class: Callable[[], Any]) -> int:
    """Run a node until it is interrupted. Returns the process's exit status."""
    cv2.setNumThreads(1)
    status, interrupted = CANNOT_START, threading.Event()
    try:
        with ros_running(sys.argv) as interrupted:
            node = node_class()
            try:
                node.start()
                if node.failure is None:
                    status = DIED
                _spin(node, interrupted)
            finally:
                node.stop()
                node.destroy_node()
    except BaseException as error:
        if interrupted.is_set():  # a library may have turned the interrupt into any other error
            return 0
        report = f"error: {error}\n" if isinstance(error, HmnetError) else traceback.format_exc()
        sys.stderr.write(report)
        return status
    return 0


def _spin(node: Any, interrupted: threading.Event) -> None:
    executor = SingleThreadedExecutor()
    executor.add_node(node)
    # Lets signals and failures be seen. A timeout would build a new timer for every message.
    steady_timer(node, 0.25, lambda: None)
    while not interrupted.is_set():
        if node.failure is not None:
            raise node.failure
        executor.spin_once()
