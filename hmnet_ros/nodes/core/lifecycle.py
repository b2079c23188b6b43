"""A lifecycle node that reports why a transition failed, and survives an invalid one."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from lifecycle_msgs.srv import ChangeState
from rclpy.impl.implementation_singleton import rclpy_implementation
from rclpy.lifecycle import LifecycleNode, TransitionCallbackReturn

from hmnet_ros.nodes.core.process import Program


class ManagedNode(Program, LifecycleNode):
    """Subclasses implement the four transitions, and raise if one fails.

    :meth:`deactivate` and :meth:`clean_up` also undo a transition that failed half way, so they
    must be safe to call in any state.
    """

    def __init__(self, name: str, arguments: list[str] | None = None) -> None:
        """``arguments`` are ROS arguments for this node alone, on top of those of the process."""
        super().__init__(
            name, cli_args=arguments, automatically_declare_parameters_from_overrides=True
        )
        self.overridden = frozenset(self.get_parameters_by_prefix(""))
        self._autostarting = False
        for service in self.services:
            if service.srv_type is ChangeState:
                service.callback = partial(self._change_state, service.callback)

    def configure(self) -> None: ...
    def activate(self) -> None: ...
    def deactivate(self) -> None: ...
    def clean_up(self) -> None: ...

    def start(self) -> None:
        """With ``autostart``, configure and activate. A failure then ends the process."""
        self._autostarting = self.get_parameter("autostart").value
        if self._autostarting and self.trigger_configure() == TransitionCallbackReturn.SUCCESS:
            self.trigger_activate()
        self._autostarting = False

    def stop(self) -> None:
        self.deactivate()
        self.clean_up()

    def on_configure(self, _: object) -> TransitionCallbackReturn:
        return self._attempt(self.configure, undo=self.clean_up)

    def on_activate(self, _: object) -> TransitionCallbackReturn:
        return self._attempt(self.activate, undo=self.deactivate)

    def on_deactivate(self, _: object) -> TransitionCallbackReturn:
        return self._attempt(self.deactivate)

    def on_cleanup(self, _: object) -> TransitionCallbackReturn:
        return self._attempt(self.clean_up)

    def on_shutdown(self, _: object) -> TransitionCallbackReturn:
        return self._attempt(self.stop)

    def _attempt(
        self, step: Callable[[], None], undo: Callable[[], None] | None = None
    ) -> TransitionCallbackReturn:
        try:
            step()
        except Exception as error:  # rclpy would swallow it
            if self._autostarting or undo is None:
                self.failure = error
            else:
                self.get_logger().error(str(error))
                undo()
            return TransitionCallbackReturn.FAILURE
        return TransitionCallbackReturn.SUCCESS

    def _change_state(self, answer: Callable[[Any, Any], Any], request: Any, response: Any) -> Any:
        """Refuse an invalid transition. rclpy alone would raise, and leave the caller waiting."""
        try:
            return answer(request, response)
        except (rclpy_implementation.RCLError, TypeError):
            self.get_logger().warning(
                "refused a lifecycle transition that is not valid in the current state"
            )
            response.success = False
            return response
