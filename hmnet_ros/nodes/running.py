"""Runs a node as a process."""

from __future__ import annotations

import sys
from collections.abc import Callable

import cv2
from rclpy.clock import Clock, ClockType
from rclpy.executors import SingleThreadedExecutor
from rclpy.impl.implementation_singleton import rclpy_implementation
from rclpy.lifecycle import TransitionCallbackReturn

from hmnet_ros.errors import HmnetError
from hmnet_ros.nodes.base import HmnetNode
from hmnet_ros.nodes.runtime import ros_running


def run_node(node_class: Callable[[], HmnetNode]) -> int:
    """Run a node until it is interrupted. Returns the process's exit status."""
    cv2.setNumThreads(1)
    try:
        with ros_running(sys.argv):
            node = node_class()
            try:
                _spin(node)
            finally:
                node.on_shutdown(None)
                node.destroy_node()
    except KeyboardInterrupt:
        pass
    except HmnetError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    return 0


def _spin(node: HmnetNode) -> None:
    if node.settings.autostart and node.trigger_configure() == TransitionCallbackReturn.SUCCESS:
        node.trigger_activate()
    executor = SingleThreadedExecutor()
    executor.add_node(node)
    # Lets signals and failures be seen. A timeout would build a new timer for every message.
    node.create_timer(0.25, lambda: None, clock=Clock(clock_type=ClockType.STEADY_TIME))
    while node.failure is None:
        try:
            executor.spin_once()
        except rclpy_implementation.RCLError as error:
            if "ransition" not in str(error):
                raise
            node.get_logger().warning(
                "refused a lifecycle transition that this state does not have"
            )
    raise node.failure
