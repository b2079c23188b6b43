"""The losses of segmentation and depth, against direct readings of their definitions."""

import cv2
import numpy as np
import pytest
import torch

from hmnet_ros.training.losses.dense import (
    depth_loss,
    log_depth_loss,
    pixel_weights,
    segmentation_loss,
    sky_loss,
)

RANGE_M = (2.0, 80.0)


def test_the_segmentation_loss_skips_unlabelled_pixels_and_weighs_the_auxiliary_head():
    logits = torch.tensor([np.log(3.0), 0]).reshape(1, 2, 1, 1)
    terms = segmentation_loss(logits, torch.zeros_like(logits), torch.tensor([[[0, 255], [0, 1]]]))
    assert float(terms["labels"]) == pytest.approx(-np.log([0.75, 0.75, 0.25]).mean())
    assert float(terms["auxiliary"]) == pytest.approx(0.4 * np.log(2))


def test_the_depth_loss_follows_its_definition():
    rng = np.random.default_rng(0)
    raw, depth_m = rng.normal(size=(2, 16, 24)), rng.uniform(1, 100, (2, 16, 24))
    depth_m[0, 0] = np.nan
    invariant, slopes = [], []
    for logit, true in zip(raw, depth_m, strict=True):
        valid = (true >= 2) & (true <= 80)
        error = np.where(valid, 1 / (1 + np.exp(-logit)) - 1 - np.log(true / 80) / np.log(40), 0)
        invariant.append(np.mean(error[valid] ** 2) - 0.5 * error[valid].mean() ** 2)
        for scale in (1, 2, 4):
            pooled = error.reshape(16 // scale, scale, -1, scale).mean((1, 3))
            sobel = sum(abs(cv2.Sobel(pooled, -1, dx, 1 - dx)) for dx in (0, 1))
            slopes += sobel[1:-1, 1:-1].ravel().tolist()
    terms = depth_loss(torch.tensor(raw)[:, None], torch.tensor(depth_m), RANGE_M)
    expected = [np.mean(invariant), 0.25 * np.mean(slopes)]
    assert [float(term) for term in terms.values()] == pytest.approx(expected, rel=1e-4)


def test_the_sky_loss_draws_only_what_is_past_the_range_and_only_outwards():
    raw = torch.zeros(1, 1, 1, 5, requires_grad=True)
    sky_loss(raw, torch.tensor([[[0, 30, torch.nan, 81, torch.inf]]]), (2, 80)).backward()
    assert raw.grad.sign().flatten().tolist() == [0, 0, 0, -1, -1]


def test_a_small_thing_weighs_more_than_a_large_one_of_its_class():
    labels = torch.zeros(1, 40, 80, dtype=torch.uint8)
    labels[0, :, :30], labels[0, 20, 60], labels[0, 0, 79] = 1, 1, 255
    weights = pixel_weights(labels, 2, 0.25)[0]
    assert weights[20, 60] > 5 * weights[20, 10]
    assert weights[0, 79] == 0


def test_the_log_depth_loss_skips_the_unknown_and_prefers_too_near_to_too_far():
    def loss(*depths_m):  # the prediction is 10 m
        maps = torch.tensor(depths_m).repeat(1, 8, 8 // len(depths_m))
        return float(log_depth_loss(torch.zeros(1, 1, 8, 8), maps, (1.0, 100.0))["depth"])

    assert loss(10.0, torch.nan, 0.0, 10.0) == pytest.approx(0, abs=1e-6)
    assert loss(5.0) == pytest.approx(1.3 * np.log(2))
    assert loss(20.0) == pytest.approx(0.7 * np.log(2))
    assert 0 < loss(torch.inf) < np.inf
