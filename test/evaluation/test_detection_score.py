import numpy as np
import pytest

from hmnet_ros.datasets.labels import Labels
from hmnet_ros.evaluation.metrics import DetectionScore
from hmnet_ros.inference import Detections

BOXES = np.array([[10.0, 10, 50, 40], [60, 5, 75, 55]])


def test_average_precision_counts_false_boxes_but_not_ignored_or_small_ones():
    def ap50(*boxes):
        result = Detections(
            0,
            np.array(boxes, float),
            np.linspace(0.9, 0.5, len(boxes)),
            *np.zeros((2, len(boxes)), int),
        )
        truth = Labels(BOXES, np.array([0, 0]), np.array([False, True]))
        score = DetectionScore(["car"])
        score.add(truth, result)
        return score.report()["AP50 car"]

    assert ap50(BOXES[1], [0, 0, 5, 5], BOXES[0]) == pytest.approx(1)
    assert ap50([100, 100, 150, 150], BOXES[0]) == pytest.approx(0.5)
    assert ap50(BOXES[1]) == 0
