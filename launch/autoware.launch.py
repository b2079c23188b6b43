"""Starts the node hmnet_autoware, which stands in for one of Autoware's camera detectors.

`ros2 launch hmnet_ros autoware.launch.py --show-args` lists the arguments.
"""

from hmnet_ros.nodes.launch.actions import describe_launch


def processes(plan):
    camera_id = plan.arguments["camera_id"]
    plan.namespace = plan.namespace or f"camera{camera_id}"
    fusion_input = f"/perception/object_recognition/detection/rois{camera_id}"
    rois = {"~/rois": plan.arguments["rois_topic"] or fusion_input}
    node = plan.node("autoware", remappings=plan.camera_topics | rois)
    return [
        node,
        *plan.player_and_recorder([node]),  # only with bag:=PATH or record:=PATH
        *plan.rviz_for("autoware"),  # only with rviz:=true
    ]


def generate_launch_description():
    return describe_launch("autoware", processes)
