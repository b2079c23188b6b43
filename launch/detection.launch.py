"""Runs the detection node, and with ``bag:=`` a player that feeds it."""

from hmnet_ros.nodes.launching import describe_launch
from hmnet_ros.nodes.parameters import DetectionParameters


def generate_launch_description():
    return describe_launch("detection", DetectionParameters)
