"""Starts hmnet_detection and hmnet_depth, and hmnet_boxes3d, which makes 3D boxes from the two.

`ros2 launch hmnet_ros boxes3d.launch.py --show-args` lists the arguments.
"""

from hmnet_ros.nodes.launch.actions import describe_launch


def processes(plan):
    fixed_frame = plan.arguments["fixed_frame"]
    return [
        plan.node("detection", remappings=plan.camera_topics),
        plan.node("depth", remappings=plan.camera_topics),
        plan.node(
            "boxes3d",
            remappings={
                "detections": "hmnet_detection/detections",
                "depth/image": "hmnet_depth/depth/image",
                "depth/camera_info": "hmnet_depth/depth/camera_info",
            },
        ),
        *plan.bag_player(wait_for=["detection", "depth"]),  # only with bag:=PATH
        *plan.rviz("boxes3d", "boxes3d.rviz", "-f", fixed_frame),  # only with rviz:=true
    ]


def generate_launch_description():
    return describe_launch("boxes3d", processes)
