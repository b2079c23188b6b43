"""Starts the node hmnet_segmentation on one camera.

`ros2 launch hmnet_ros segmentation.launch.py --show-args` lists the arguments.
"""

from hmnet_ros.nodes.launch.actions import describe_launch


def processes(plan):
    return [
        plan.node("segmentation", remappings=plan.camera_topics),
        *plan.bag_player(wait_for=["segmentation"]),  # only with bag:=PATH
        *plan.rviz_debug_image("segmentation"),  # only with rviz:=true
    ]


def generate_launch_description():
    return describe_launch("segmentation", processes)
