"""The node behind ``record:=``, which stores a camera's topics and the results in an MCAP bag."""

from __future__ import annotations

import shutil
import time
from argparse import ArgumentParser
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from rclpy.node import Node

from hmnet_ros.events.messages import EVENT_LAYOUTS, Message
from hmnet_ros.msg import Stats
from hmnet_ros.nodes.core import interfaces
from hmnet_ros.nodes.core.declare import advertise
from hmnet_ros.nodes.core.inputs import IMAGE_LAYOUTS, Input, frame_calibration_topic
from hmnet_ros.nodes.core.interfaces import CALIBRATION, EVENTS, FRAMES, STATS, TopicSpec
from hmnet_ros.nodes.core.process import (
    Program,
    message_class,
    own_arguments,
    run_node,
    steady_timer,
)
from hmnet_ros.nodes.core.receiver import Receiver
from hmnet_ros.recordings.recording import BagMessage, BagTopic
from hmnet_ros.recordings.storage.writer import BagWriter

_LAYOUTS = {EVENTS.name: EVENT_LAYOUTS, FRAMES.name: IMAGE_LAYOUTS}
_LEFT_OUT = interfaces.DEBUG_IMAGE, interfaces.POINTS, interfaces.ROIS_INFO
"""A node behaves differently while these have a subscriber, and they follow from the others."""
_MIN_DEPTH = 200
"""So many messages of a topic can wait while the disk is busy."""
_POLL_PERIOD_S = 0.1


class Recorder(Program, Node):
    """Stores the messages as they arrive, without decoding them.

    Args:
        path: The bag's folder, which must not exist.
        nodes: The nodes whose outputs to store, as keys of ``INTERFACES``.
    """

    def __init__(self, path: Path, nodes: Sequence[str]) -> None:
        super().__init__("hmnet_recorder")
        self._path, self._nodes = path, nodes
        self._stored, self._lost = Counter[str](), 0
        self._receiver = Receiver(self, partial(setattr, self, "failure"))
        self._stats = advertise(self, STATS)
        self._inputs: list[Input] = []
        self._bag = BagWriter(path)

    def start(self) -> None:
        cameras = filter(None, (EVENTS, FRAMES, CALIBRATION, frame_calibration_topic(self)))
        for topic in dict.fromkeys((*cameras, *self._outputs())):
            queued = topic._replace(depth=max(topic.depth, _MIN_DEPTH))
            layouts = _LAYOUTS.get(topic.name, {topic.type: topic.type})
            store = partial(self._store, self.resolve_topic_name(topic.name), queued)
            self._inputs.append(Input(self._receiver, queued, layouts, store))
        steady_timer(self, _POLL_PERIOD_S, self._poll)
        self.get_logger().info(f"recording into {self._path}")

    def stop(self) -> None:
        self._receiver.close()
        self._bag.close()
        if not any(self._stored[each.topic] for each in self._inputs[:2]):
            shutil.rmtree(self._path)  # or the next attempt would be refused
            self.get_logger().warning(f"no events or frames arrived, so {self._path} is not kept")
            return
        lost = f"; {self._lost} more were lost on the way" if self._lost else ""
        self.get_logger().info(f"wrote {self._stored.total()} messages to {self._path}{lost}")

    def _outputs(self) -> Iterator[TopicSpec]:
        for node in self._nodes:
            for topic in (*interfaces.INTERFACES[node].outputs, *interfaces.WITH_A_MODEL.outputs):
                if topic not in _LEFT_OUT and message_class(topic.type):
                    name = topic.name.replace("~", f"hmnet_{node}")
                    yield topic._replace(name=name, reliable=True)

    def _store(self, name: str, topic: TopicSpec, message: Message, lost_before: int) -> None:
        # Reliable, because a burst of `ros2 bag play` does not survive best effort.
        self._bag.add_topic(BagTopic(name, message.type, True, topic.depth), topic.latched)
        self._bag.write(BagMessage(time.time_ns(), name, message))
        self._stored[name] += 1
        self._lost += lost_before

    def _poll(self) -> None:
        """Follow the types of the events and the frames, and tell the player that it may start."""
        for source in self._inputs[:2]:
            source.follow_publisher()
        self._stats.publish(Stats(messages=self._stored[self._inputs[0].topic]))


def main() -> int:
    parser = ArgumentParser("recorder", description=__doc__)
    parser.add_argument("path", type=Path, help="The folder of the new bag.")
    text = "The nodes whose results to store."
    parser.add_argument("nodes", nargs="+", choices=interfaces.INTERFACES, help=text)
    arguments = parser.parse_args(own_arguments())
    return run_node(partial(Recorder, arguments.path, arguments.nodes))


if __name__ == "__main__":
    raise SystemExit(main())
