import numpy as np
import pytest
import torch

from hmnet_ros.training.losses.tracking import score_target, tracking_loss


def test_the_loss_is_least_for_the_true_box_and_wants_no_score_for_a_gone_target():
    boxes, maps = torch.tensor([[0.5, 0.25, 0.4, 0.4]]), torch.full((1, 5, 16, 16), 0.4)
    target = score_target(boxes, 16)[0]
    assert (target[4, 8], target[4, 10]) == (1, 0)
    assert target[4, 9] == pytest.approx(np.exp(-2))  # a radius of 1, so a sigma of 0.5
    maps[0, 0] = (target == 1).float().clamp(1e-4, 1 - 1e-4)
    maps[0, 3], maps[0, 4] = 8 - torch.arange(16), 4 - torch.arange(16)[:, None]
    there, gone = (tracking_loss(maps, boxes, torch.tensor([each])) for each in (True, False))
    assert sum(there.values()) < 1e-5 < 9 < gone["focal"]
    moved = tracking_loss(maps, boxes + torch.tensor([0.02, 0, 0, 0]), torch.tensor([True]))
    assert (moved["l1"], moved["giou"]) == pytest.approx((14 * 0.01, 1 - 0.38 / 0.42), abs=1e-5)
