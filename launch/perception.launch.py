"""Runs any set of tasks on one camera, and with ``bag:=`` a player that feeds them."""

from hmnet_ros.nodes.launch.actions import describe_launch


def generate_launch_description():
    return describe_launch("perception")
