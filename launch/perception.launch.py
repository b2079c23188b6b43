"""Starts one node for each of several tasks on the same camera.

By default these are hmnet_detection, hmnet_segmentation and hmnet_depth. The argument `tasks`
chooses among them and hmnet_tracking. Nodes with the same model run it once, in one process.

`ros2 launch hmnet_ros perception.launch.py --show-args` lists the arguments.
"""

from hmnet_ros.common.tasks import HMNET_TASKS, TARGET_TASK, parse_tasks
from hmnet_ros.nodes.launch.actions import describe_launch


def processes(plan):
    tasks = parse_tasks(plan.arguments["tasks"])
    nodes = plan.model_nodes([task for task in tasks if task in HMNET_TASKS])
    if TARGET_TASK in tasks:
        detections = {"detections": plan.arguments["detections_topic"]}
        nodes.append(plan.node(TARGET_TASK, remappings=plan.camera_topics | detections))
    return [
        *nodes,
        *plan.player_and_recorder(nodes),  # only with bag:=PATH or record:=PATH
        *(rviz for task in tasks for rviz in plan.rviz_for(task)),  # only with rviz:=true
    ]


def generate_launch_description():
    return describe_launch("perception", processes)
