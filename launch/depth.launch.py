"""Starts the node hmnet_depth on one camera.

`ros2 launch hmnet_ros depth.launch.py --show-args` lists the arguments.
"""

from hmnet_ros.nodes.launch.actions import describe_launch


def processes(plan):
    node = plan.node("depth", remappings=plan.camera_topics)
    return [
        node,
        *plan.player_and_recorder([node]),  # only with bag:=PATH or record:=PATH
        *plan.rviz_for("depth"),  # only with rviz:=true
    ]


def generate_launch_description():
    return describe_launch("depth", processes)
