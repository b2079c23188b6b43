"""Takes serialised messages off the busy topics, on a thread of its own."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from rclpy.callback_groups import MutuallyExclusiveCallbackGroup
from rclpy.guard_condition import GuardCondition
from rclpy.impl.implementation_singleton import rclpy_implementation
from rclpy.node import Node

from hmnet_ros.nodes.core.declare import subscribe
from hmnet_ros.nodes.core.interfaces import TopicSpec

OnMessage = Callable[[bytes, Mapping[str, Any]], None]
"""Takes a serialised message, and what the middleware says about it."""


class _NotForTheExecutor(MutuallyExclusiveCallbackGroup):
    def can_execute(self, _: object) -> bool:
        return False


class Receiver:
    """Waits on its own subscriptions only, as ``rclpy.wait_for_message`` does.

    For every message, rclpy's executor would walk all the services, timers and topics of all its
    nodes, and hold the interpreter's lock while the model needs it.

    Args:
        node: The node to which the subscriptions belong.
        on_error: Called with an error that a callback has raised. The thread then ends.
    """

    def __init__(self, node: Node, on_error: Callable[[BaseException], None]) -> None:
        self.node, self._on_error = node, on_error
        self._group = _NotForTheExecutor()
        self._subscriptions: list[Any] = []
        self._interruption = GuardCondition(None, None, node.context)
        self._thread: threading.Thread | None = None

    def subscribe(self, topic: TopicSpec, callback: OnMessage, force_reliable: bool = False) -> Any:
        """``callback`` runs on the receiver's thread."""
        subscription = subscribe(
            self.node, topic, callback, force_reliable, raw=True, callback_group=self._group
        )
        with self._paused():
            self._subscriptions.append(subscription)
        return subscription

    def unsubscribe(self, subscription: Any) -> None:
        with self._paused():
            self._subscriptions.remove(subscription)
        self.node.destroy_subscription(subscription)

    def close(self) -> None:
        with self._paused():
            while self._subscriptions:
                self.node.destroy_subscription(self._subscriptions.pop())
        self._interruption.destroy()

    @contextmanager
    def _paused(self) -> Iterator[None]:
        thread, self._thread = self._thread, None
        if thread is not None:
            self._interruption.trigger()
            thread.join()
        yield
        if self._subscriptions:
            self._thread = threading.Thread(target=self._receive, name="receiver", daemon=True)
            self._thread.start()

    def _receive(self) -> None:
        try:
            sizes = len(self._subscriptions), 1, 0, 0, 0, 0
            wait_set = rclpy_implementation.WaitSet(*sizes, self.node.context.handle)
            while self._thread is not None:
                taken = [
                    (message, each.callback)
                    for each in self._ready(wait_set)
                    if (message := each.handle.take_message(each.msg_type, True))
                ]
                # In the order of sending, or a frame could fall behind the events that followed it.
                taken.sort(key=lambda pair: pair[0][1]["source_timestamp"])
                for message, callback in taken:
                    callback(*message)
        except BaseException as error:
            self._on_error(error)

    def _ready(self, wait_set: Any) -> list[Any]:
        """Wait for a message or an interruption, and return the subscriptions that have one."""
        wait_set.clear_entities()
        wait_set.add_guard_condition(self._interruption.handle)
        for subscription in self._subscriptions:
            wait_set.add_subscription(subscription.handle)
        wait_set.wait(-1)
        ready = wait_set.get_ready_entities("subscription")
        return [each for each in self._subscriptions if each.handle.pointer in ready]
