"""Starting and stopping ROS in a process."""

from __future__ import annotations

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

import rclpy
from ament_index_python.packages import get_package_share_directory
from rclpy.clock import Clock, ClockType
from rclpy.impl.implementation_singleton import rclpy_implementation
from rclpy.signals import SignalHandlerOptions

from hmnet_ros.errors import SettingError

_PROFILE_VARIABLES = ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE")
_PROFILE_FILES = ("DEFAULT_FASTRTPS_PROFILES.xml", "DEFAULT_FASTDDS_PROFILES.xml")


def config_file(name: str) -> str:
    os.environ.setdefault("AMENT_PREFIX_PATH", sys.prefix)  # where the ROS wheels install
    return str(Path(get_package_share_directory("hmnet_ros"), "config", name))


def isolate() -> None:
    """Confine this process, and those that it starts, to loopback and a domain of their own."""
    os.environ.update(dict.fromkeys(_PROFILE_VARIABLES, config_file("loopback.xml")))
    os.environ["RMW_IMPLEMENTATION"] = "rmw_fastrtps_cpp"
    os.environ["ROS_DOMAIN_ID"] = str(215 + os.getpid() % 18)  # above the ephemeral ports
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "SYSTEM_DEFAULT"  # leave it to the profile
    for name in ("ROS_DISCOVERY_SERVER", "ROS_STATIC_PEERS", "ROS_LOCALHOST_ONLY"):
        os.environ.pop(name, None)


def large_message_environment() -> dict[str, str]:
    """What selects our Fast DDS profile, or nothing where the user has one."""
    ours = dict.fromkeys(_PROFILE_VARIABLES, config_file("large_messages.xml"))
    theirs = any(map(os.environ.get, ours)) or any(Path(f).exists() for f in _PROFILE_FILES)
    return {} if theirs else ours


@contextmanager
def ros_running(arguments: Sequence[str] = ()) -> Iterator[threading.Event]:
    """ROS is up inside the block. SIGINT and SIGTERM raise ``KeyboardInterrupt`` there, once.

    Libraries can swallow that exception, so it also sets the event that this yields, and a SIGTERM
    after it ends the process outright.
    """
    os.environ.update(large_message_environment())
    interrupted = threading.Event()

    def interrupt(*_: object) -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # a terminal and a launcher each send one
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        interrupted.set()
        raise KeyboardInterrupt

    try:
        rclpy.init(args=list(arguments), signal_handler_options=SignalHandlerOptions.NO)
    except (rclpy_implementation.RCLError, rclpy_implementation.UnknownROSArgsError) as error:
        raise SettingError("ROS cannot start: " + " ".join(str(error).split())) from error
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
    """One that runs whatever ROS time does."""
    return node.create_timer(period_s, callback, clock=Clock(clock_type=ClockType.STEADY_TIME))


def message_class(type_name: str) -> Any:
    """The class of a type such as ``std_msgs/msg/Header``, or None if it is not installed."""
    package, _, name = type_name.replace("/", ".").rpartition(".")
    try:
        return getattr(import_module(package), name, None)
    except ImportError:
        return None
