"""Starts the node hmnet_detection on one camera.

`ros2 launch hmnet_ros detection.launch.py --show-args` lists the arguments.
"""

from hmnet_ros.nodes.launch.actions import describe_launch


def processes(plan):
    return [
        plan.node("detection", remappings=plan.camera_topics),
        *plan.bag_player(wait_for=["detection"]),  # only with bag:=PATH
        *plan.rviz_debug_image("detection"),  # only with rviz:=true
    ]


def generate_launch_description():
    return describe_launch("detection", processes)
