"""Several nodes in one process. Those with the same model and inputs share one run of it."""

from __future__ import annotations

from argparse import ArgumentParser
from functools import partial

from hmnet_ros.nodes.core.base import AnyNode
from hmnet_ros.nodes.core.process import own_arguments, run_nodes
from hmnet_ros.nodes.depth import DepthNode
from hmnet_ros.nodes.detection import DetectionNode
from hmnet_ros.nodes.segmentation import SegmentationNode

_CLASSES: dict[str, type[AnyNode]] = {
    each.task: each for each in (DetectionNode, SegmentationNode, DepthNode)
}


def _create_nodes(parameter_files: dict[str, list[str]]) -> list[AnyNode]:
    nodes: list[AnyNode] = []
    for task, files in parameter_files.items():
        arguments = [word for file in files for word in ("--params-file", file)]
        nodes.append(_CLASSES[task](nodes, ["--ros-args", *arguments]))
    return nodes


def main() -> int:
    parser = ArgumentParser("perception", description=__doc__, epilog="By default, all start.")
    for task in _CLASSES:
        text = f"Start hmnet_{task}, with any parameter files that are for it alone."
        parser.add_argument(f"--{task}", nargs="*", metavar="FILE", help=text)
    given = vars(parser.parse_args(own_arguments()))
    chosen = {task: files for task, files in given.items() if files is not None}
    return run_nodes(partial(_create_nodes, chosen or {task: [] for task in _CLASSES}))


if __name__ == "__main__":
    raise SystemExit(main())
