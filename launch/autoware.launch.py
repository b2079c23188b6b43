"""Stands in for Autoware's camera detector."""

from hmnet_ros.nodes.launch.actions import describe_launch


def generate_launch_description():
    return describe_launch("autoware")
