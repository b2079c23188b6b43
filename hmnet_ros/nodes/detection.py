"""The detection node, which publishes a box around each object."""

from __future__ import annotations

from hmnet_ros.inference import Detections
from hmnet_ros.nodes.core.base import HmnetNode, ParametersT
from hmnet_ros.nodes.core.process import run_node


class DetectionNode(HmnetNode[ParametersT, Detections]):
    key = task = "detection"

    def score_threshold(self) -> float:
        return self.settings.score_threshold or self.live.engine.specs[self.task].score_threshold


def main() -> int:
    return run_node(DetectionNode)


if __name__ == "__main__":
    raise SystemExit(main())
