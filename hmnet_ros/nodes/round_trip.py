"""Plays a recording through real nodes, for ``hmnet demo`` and ``hmnet bench``."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict

from hmnet_ros.common.options import ModelOptions
from hmnet_ros.nodes.core.process import isolate, ros_running
from hmnet_ros.nodes.core.replay import NodeOutput, replay_through_node


def play_through_nodes(
    play_arguments: Sequence[str],
    sensor: tuple[int, int],
    tasks: Mapping[str, ModelOptions],
    **parameters: str,
) -> list[NodeOutput]:
    """Run ``hmnet play`` into each task's node in turn, isolated from all other nodes."""
    size = {"expected_width": sensor[0], "expected_height": sensor[1]}
    isolate()
    with ros_running():
        return [
            replay_through_node(task, play_arguments, asdict(options) | size | parameters)
            for task, options in tasks.items()
        ]
