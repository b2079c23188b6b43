"""Starts the node hmnet_tracking, which follows one chosen object.

`ros2 launch hmnet_ros tracking.launch.py --show-args` lists the arguments.
"""

from hmnet_ros.nodes.launch.actions import describe_launch


def processes(plan):
    detections = {"detections": plan.arguments["detections_topic"]}
    node = plan.node("tracking", remappings=plan.camera_topics | detections)
    return [
        node,
        *plan.player_and_recorder([node]),  # only with bag:=PATH or record:=PATH
        *plan.rviz_for("tracking"),  # only with rviz:=true
    ]


def generate_launch_description():
    return describe_launch("tracking", processes)
