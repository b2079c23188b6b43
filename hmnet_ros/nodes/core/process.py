"""A node's process: its DDS environment, starting and stopping ROS, and its main loop."""

from __future__ import annotations

import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

import cv2
import rclpy
from ament_index_python.packages import get_package_share_directory
from rclpy.clock import Clock, ClockType
from rclpy.executors import SingleThreadedExecutor
from rclpy.impl.implementation_singleton import rclpy_implementation
from rclpy.signals import SignalHandlerOptions

from hmnet_ros.errors import HmnetError, SettingError, reraise
from hmnet_ros.nodes.core.interfaces import CANNOT_START, DIED

_PROFILE_VARIABLES = ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE")
_PROFILE_FILES = ("DEFAULT_FASTRTPS_PROFILES.xml", "DEFAULT_FASTDDS_PROFILES.xml")


def config_folder() -> Path:
    """Where the package's parameter files, DDS profiles and RViz layouts are installed."""
    os.environ.setdefault("AMENT_PREFIX_PATH", sys.prefix)  # where the ROS wheels install
    return Path(get_package_share_directory("hmnet_ros"), "config")


def isolate() -> None:
    """Confine this process, and those that it starts, to loopback and a domain of their own."""
    os.environ.update(dict.fromkeys(_PROFILE_VARIABLES, str(config_folder() / "loopback.xml")))
    os.environ["RMW_IMPLEMENTATION"] = "rmw_fastrtps_cpp"
    os.environ["ROS_DOMAIN_ID"] = str(215 + os.getpid() % 18)  # above the ephemeral ports
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "SYSTEM_DEFAULT"  # leave it to the profile
    for name in ("ROS_DISCOVERY_SERVER", "ROS_STATIC_PEERS", "ROS_LOCALHOST_ONLY"):
        os.environ.pop(name, None)


def large_message_environment() -> dict[str, str]:
    """The variables that select our Fast DDS profile. Empty if the user has a profile."""
    ours = dict.fromkeys(_PROFILE_VARIABLES, str(config_folder() / "large_messages.xml"))
    theirs = any(map(os.environ.get, ours)) or any(Path(f).exists() for f in _PROFILE_FILES)
    return {} if theirs else ours


@contextmanager
def ros_running(arguments: Sequence[str] = ()) -> Iterator[threading.Event]:
    """ROS is up inside the block. SIGINT and SIGTERM raise ``KeyboardInterrupt`` there, once.

    A library may swallow that exception, so the signal also sets the event that this yields. A
    SIGTERM after the first signal ends the process at once.
    """
    os.environ.update(large_message_environment())
    interrupted = threading.Event()

    def interrupt(*_: object) -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # a terminal and a launcher each send one
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        interrupted.set()
        raise KeyboardInterrupt

    ros_errors = rclpy_implementation.RCLError, rclpy_implementation.UnknownROSArgsError
    with reraise(SettingError, "ROS cannot start", *ros_errors):
        rclpy.init(args=list(arguments), signal_handler_options=SignalHandlerOptions.NO)
    previous = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    for number in previous:
        signal.signal(number, interrupt)
    try:
        yield interrupted
    finally:
        rclpy.try_shutdown()
        for number, handler in previous.items():
            if signal.getsignal(number) is interrupt:
                signal.signal(number, handler)


def steady_timer(node: Any, period_s: float, callback: Callable[[], None]) -> Any:
    """A timer on the steady clock, which keeps running when simulated time stops or jumps."""
    return node.create_timer(period_s, callback, clock=Clock(clock_type=ClockType.STEADY_TIME))


def message_class(type_name: str) -> Any:
    """The class of a type such as ``std_msgs/msg/Header``, or None if it is not installed."""
    package, _, name = type_name.replace("/", ".").rpartition(".")
    try:
        return getattr(import_module(package), name, None)
    except ImportError:
        return None


class Program:
    """The interface that :func:`run_node` needs from a node, beside that of rclpy's ``Node``."""

    failure: BaseException | None = None
    """Any thread may set this to end the process with that error."""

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
    # This wakes the loop, so that it sees signals and failures. A timeout on spin_once would do
    # that too, but builds a new timer for every message.
    steady_timer(node, 0.25, lambda: None)
    while not interrupted.is_set():
        if node.failure is not None:
            raise node.failure
        executor.spin_once()
