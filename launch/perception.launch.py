"""Starts one node for each of several tasks on the same camera.

By default these are hmnet_detection, hmnet_segmentation and hmnet_depth. The argument `tasks`
chooses among them and hmnet_tracking.

`ros2 launch hmnet_ros perception.launch.py --show-args` lists the arguments.
"""

from hmnet_ros.common.tasks import parse_tasks
from hmnet_ros.nodes.launch.actions import describe_launch


def processes(plan):
    tasks = parse_tasks(plan.arguments["tasks"])
    other_topics = {"tracking": {"detections": plan.arguments["detections_topic"]}}
    return [
        *(plan.node(task, plan.camera_topics | other_topics.get(task, {})) for task in tasks),
        *plan.bag_player(wait_for=tasks),  # only with bag:=PATH
        *(rviz for task in tasks for rviz in plan.rviz_debug_image(task)),  # only with rviz:=true
    ]


def generate_launch_description():
    return describe_launch("perception", processes)
