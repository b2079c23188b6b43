"""The metrics of segmentation and depth, against direct readings of their definitions."""

import numpy as np
import pytest

from hmnet_ros.evaluation.metrics import DepthScore, SegmentationScore
from hmnet_ros.inference import Depth, Segmentation

RANGE_M = (2.0, 80.0)


def test_iou_is_summed_over_images_before_dividing():
    score = SegmentationScore(["a", "b", "absent"])
    score.add(np.array([[0, 0, 0, 1]]), Segmentation(0, np.array([[0, 0, 1, 1]])))
    score.add(np.array([[1, 255]]), Segmentation(0, np.array([[1, 0]])))
    assert list(score.report().values()) == pytest.approx(
        [2 / 3, 0.8, 2 / 3, 2 / 3, np.nan], nan_ok=True
    )


def test_depth_metrics_are_averaged_over_images_and_skip_what_is_out_of_range():
    score = DepthScore(RANGE_M)
    score.add(np.array([10, 40, 100, np.nan]), Depth(0, np.array([12, 20, 5, 5])))
    score.add(np.array([5.0]), Depth(0, np.array([5.0])))
    report = score.report()
    assert report["AbsRel"] == pytest.approx((0.2 + 0.5) / 2 / 2)
    assert report["RMSE (m)"] == pytest.approx(np.sqrt(202) / 2)
    assert (report["delta 1"], report["AbsRel to 30 m"]) == pytest.approx((0.75, 0.1))
