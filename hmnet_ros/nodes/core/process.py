"""A node's process: its DDS environment, starting and stopping ROS, and its main loop."""

from __future__ import annotations

import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib import import_module
from itertools import takewhile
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
_SWITCH_INTERVAL_S = 0.0005
"""By default, a thread waits for the interpreter's lock for up to 5 ms, which is a whole step."""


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


def own_arguments() -> list[str]:
    """The process's arguments, up to those for ROS."""
    return list(takewhile("--ros-args".__ne__, sys.argv[1:]))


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
    overridden: frozenset[str] = frozenset()
    """The names of the parameters that the user has set."""

    def start(self) -> None: ...
    def stop(self) -> None: ...


def run_node(node_class: Callable[[], Any]) -> int:
    """Run a node until it is interrupted. Returns the process's exit status."""
    return run_nodes(lambda: [node_class()])


def run_nodes(create_nodes: Callable[[], Iterable[Any]]) -> int:
    """Like :func:`run_node`, for several nodes in one process. If one fails, all end."""
    cv2.setNumThreads(1)
    sys.setswitchinterval(_SWITCH_INTERVAL_S)
    status, interrupted = CANNOT_START, threading.Event()
    try:
        with ros_running(sys.argv) as interrupted, ExitStack() as stack:
            nodes = list(create_nodes())
            for node in nodes:
                stack.callback(node.destroy_node)
            for node in nodes:
                stack.callback(node.stop)
                node.start()
                if node.failure is not None:
                    raise node.failure
            status = DIED
            _spin(nodes, interrupted)
    except BaseException as error:
        if interrupted.is_set():  # a library may have turned the interrupt into any other error
            return 0
        report = f"error: {error}\n" if isinstance(error, HmnetError) else traceback.format_exc()
        sys.stderr.write(report)
        return status
    return 0


def _spin(nodes: list[Any], interrupted: threading.Event) -> None:
    executor = SingleThreadedExecutor()
    for node in nodes:
        executor.add_node(node)
    # This wakes the loop, so that it sees signals and failures. A timeout on spin_once would do
    # that too, but builds a new timer for every message.
    waker = steady_timer(nodes[0], 0.25, lambda: None)
    while not interrupted.is_set():
        for node in nodes:
            if node.failure is not None:
                raise node.failure
        executor.spin_once()
        waker.reset()  # it is needed only while nothing else wakes the loop
