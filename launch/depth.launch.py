"""Starts the node hmnet_depth on one camera.

`ros2 launch hmnet_ros depth.launch.py --show-args` lists the arguments.
"""

from hmnet_ros.nodes.launch.actions import describe_launch


def processes(plan):
    return [
        plan.node("depth", remappings=plan.camera_topics),
        *plan.bag_player(wait_for=["depth"]),  # only with bag:=PATH
        *plan.rviz_debug_image("depth"),  # only with rviz:=true
    ]


def generate_launch_description():
    return describe_launch("depth", processes)
