"""Starts hmnet_detection and hmnet_depth, and hmnet_boxes3d, which makes 3D boxes from the two.

`ros2 launch hmnet_ros boxes3d.launch.py --show-args` lists the arguments.
"""

from hmnet_ros.nodes.launch.actions import describe_launch


def processes(plan):
    inputs = {
        "detections": "hmnet_detection/detections",
        "depth/image": "hmnet_depth/depth/image",
        "depth/camera_info": "hmnet_depth/depth/camera_info",
    }
    nodes = [*plan.model_nodes(["detection", "depth"]), plan.node("boxes3d", remappings=inputs)]
    return [
        *nodes,
        *plan.player_and_recorder(nodes),  # only with bag:=PATH or record:=PATH
        *plan.rviz("boxes3d", "boxes3d.rviz", remappings={}),  # only with rviz:=true
    ]


def generate_launch_description():
    return describe_launch("boxes3d", processes)
