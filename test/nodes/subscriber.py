"""A reliable subscriber to the detection node's outputs, in a process that a test can freeze."""

from contextlib import suppress

from nodes.harness import collect
from sensor_msgs.msg import Image

from hmnet_ros.nodes.core.process import ros_running
from hmnet_ros.nodes.core.replay import Listener

with suppress(KeyboardInterrupt), ros_running():
    listener = Listener("detection")
    collect(listener, Image, "/hmnet_detection/debug/image")
    listener.wait(lambda: False)
