"""Runs detection and depth on one camera, and joins them into boxes in space."""

from hmnet_ros.nodes.launch.actions import describe_launch


def generate_launch_description():
    return describe_launch("boxes3d")
