import numpy as np
import pytest
import torch

from hmnet_ros.datasets.labels import Labels
from hmnet_ros.geometry.boxes import iou
from hmnet_ros.models.hmnet.detection import anchors, decode_boxes
from hmnet_ros.training.losses.detection import assign, detection_loss

ANCHORS = anchors((8, 12), 8)
BOXES = np.array([[10.0, 10, 50, 40], [60, 5, 75, 55]])


def labels(ignored=(False, False)):
    return Labels(BOXES, np.array([0, 1]), np.array(ignored))


def sim_ota(raw, boxes, class_ids):
    """The paper's assignment, one object at a time."""
    centres, stride = (ANCHORS[:, :2] + 0.5) * ANCHORS[:, 2:], ANCHORS[:, 2:]
    inside = [((centres > b[:2]) & (centres < b[2:])).all(1) for b in boxes]
    near = [((centres - (b[:2] + b[2:]) / 2).abs() < 2.5 * stride).all(1) for b in boxes]
    (eligible,) = torch.stack(inside + near).any(0).nonzero(as_tuple=True)
    score, best = (raw[:, 5:].sigmoid() * raw[:, 4:5].sigmoid()).sqrt(), {}
    for i, box in enumerate(boxes):
        overlap = iou(box, decode_boxes(raw, ANCHORS))
        target = torch.eye(2)[class_ids[i]].expand_as(score)
        cost = torch.nn.functional.binary_cross_entropy(score, target, reduction="none").sum(1)
        cost += -3 * (overlap + 1e-7).log() + 1e5 * ~(inside[i] & near[i])
        for cell in eligible[
            cost[eligible].argsort()[: max(1, int(overlap[eligible].topk(10).values.sum()))]
        ].tolist():
            best[cell] = min(best.get(cell, (np.inf, 0)), (float(cost[cell]), i))
    return [best.get(cell, (0, -1))[1] for cell in range(len(raw))]


@pytest.mark.parametrize("seed", range(5))
def test_the_batched_assignment_is_sim_ota(seed):
    torch.manual_seed(seed)
    raw = torch.randn(2, len(ANCHORS), 7) * 0.5 + torch.tensor([0, 0, 1, 1, 0, 0, 0])
    boxes, class_ids = torch.tensor(BOXES).float(), torch.tensor([0, 1])
    real = torch.tensor([[True, True], [True, False]])
    owner = assign(raw, ANCHORS, boxes.expand(2, 2, 4), class_ids.expand(2, 2), real)
    assert owner.tolist() == [
        sim_ota(raw[0], boxes, class_ids),
        sim_ota(raw[1], boxes[:1], class_ids),
    ]


@pytest.mark.parametrize("ignored", [False, True])
def test_descending_the_loss_finds_the_objects_that_count(ignored):
    raw = torch.zeros(1, len(ANCHORS), 7, requires_grad=True)
    optimiser = torch.optim.Adam([raw], 0.05)
    for _ in range(200):
        optimiser.zero_grad()
        sum(detection_loss(raw, ANCHORS, [labels((False, ignored))])[0].values()).backward()
        optimiser.step()
    sure = raw[0, :, 4].sigmoid() > 0.8
    best, which = iou(decode_boxes(raw[0], ANCHORS)[sure, None], torch.tensor(BOXES)).max(1)
    assert best.min() > 0.8
    assert set(which.tolist()) == ({0} if ignored else {0, 1})
    assert torch.equal(raw[0, sure, 5:].argmax(1), which)


def test_an_image_without_objects_has_only_an_object_term():
    empty = Labels(BOXES[:0], np.zeros(0, int), np.zeros(0, bool))
    terms, _ = detection_loss(torch.zeros(1, len(ANCHORS), 7), ANCHORS, [empty])
    assert [float(t) for t in terms.values()] == pytest.approx([0, len(ANCHORS) * np.log(2), 0])
