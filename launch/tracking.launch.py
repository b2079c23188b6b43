"""Runs the tracking node, and with ``bag:=`` a player that feeds it."""

from hmnet_ros.nodes.launch.actions import describe_launch


def generate_launch_description():
    return describe_launch("tracking")
