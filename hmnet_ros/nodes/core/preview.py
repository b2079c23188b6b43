"""``~/debug/image``: the latest result, drawn only while someone looks."""

from __future__ import annotations

from rclpy.node import Node
from std_msgs.msg import Header

from hmnet_ros.events import SECOND, Events, Frame
from hmnet_ros.inference import AnyEngine, Result
from hmnet_ros.nodes.core.image_output import image_message
from hmnet_ros.nodes.core.interfaces import PREVIEW
from hmnet_ros.nodes.core.runtime import steady_timer
from hmnet_ros.nodes.core.topics import advertise
from hmnet_ros.render.overlay import Overlay


class Preview:
    """The worker offers results, and the executor's thread draws them."""

    def __init__(self, node: Node) -> None:
        self._overlay = Overlay()
        self._publisher = advertise(node, PREVIEW)
        self._undrawn: tuple[Result, AnyEngine, Header] | None = None
        self._watched = False
        self._timer = steady_timer(node, 1.0, self._draw)
        self._timer.cancel()

    def observe(self, item: Events | Frame) -> None:
        if self._watched:
            self._overlay.observe(item)

    def offer(self, result: Result, engine: AnyEngine, header: Header) -> None:
        self._undrawn = result, engine, header

    def follow_subscribers(self, rate: float) -> None:
        self._timer.timer_period_ns = round(SECOND / rate)
        if not self._publisher.get_subscription_count():
            self.pause()
        elif not self._watched:
            self._watched = True
            self._timer.reset()

    def pause(self) -> None:
        self._timer.cancel()
        self._undrawn, self._watched = None, False

    def _draw(self) -> None:
        undrawn, self._undrawn = self._undrawn, None
        if undrawn is not None:
            result, engine, header = undrawn
            picture = self._overlay.draw(result, engine.spec, engine.sensor)
            self._publisher.publish(image_message(picture, "rgb8", header))
