"""Starts the node hmnet_segmentation on one camera.

`ros2 launch hmnet_ros segmentation.launch.py --show-args` lists the arguments.
"""

from hmnet_ros.nodes.launch.actions import describe_launch


def processes(plan):
    node = plan.node("segmentation", remappings=plan.camera_topics)
    return [
        node,
        *plan.player_and_recorder([node]),  # only with bag:=PATH or record:=PATH
        *plan.rviz_for("segmentation"),  # only with rviz:=true
    ]


def generate_launch_description():
    return describe_launch("segmentation", processes)
