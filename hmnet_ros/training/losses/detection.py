"""The paper's detection loss, with candidates matched to objects by SimOTA."""

from __future__ import annotations

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from hmnet_ros.datasets.labels import Labels
from hmnet_ros.geometry.boxes import iou
from hmnet_ros.models.hmnet.architecture import OBJECT
from hmnet_ros.models.hmnet.detection import decode_boxes

_CENTRE_RADIUS = 2.5
_BEST_IOUS = 10


def _any_by_image(flags: Tensor, image: Tensor, images: int) -> Tensor:
    """From (objects, candidates) to (images, candidates), given each object's image."""
    return flags.new_zeros(images, flags.shape[1]).float().index_add(0, image, flags.float()) > 0


@torch.no_grad()
def assign(raw: Tensor, anchors: Tensor, boxes: Tensor, class_ids: Tensor, real: Tensor) -> Tensor:
    """The index of the object that each candidate must predict, or -1: (images, candidates).

    ``boxes``, ``class_ids`` and ``real`` are (images, objects, ...). Padding is not ``real``.
    """
    image, slot = real.nonzero(as_tuple=True)
    box, stride = boxes[image, slot, None], anchors[:, 2]
    x, y = ((anchors[:, :2] + 0.5) * anchors[:, 2:]).T
    x1, y1, x2, y2 = box.unbind(-1)
    inside = (x > x1) & (x < x2) & (y > y1) & (y < y2)  # (objects, candidates)
    off_centre = torch.maximum((x - (x1 + x2) / 2).abs(), (y - (y1 + y2) / 2).abs())
    near = off_centre < _CENTRE_RADIUS * stride
    eligible = _any_by_image(inside | near, image, len(raw))[image]

    overlap = iou(box, decode_boxes(raw, anchors)[image]) * eligible
    probabilities = raw[..., OBJECT:].sigmoid().transpose(1, 2)
    score = (probabilities[:, 1:] * probabilities[:, :1]).sqrt().clamp(1e-7, 1 - 1e-7)
    absent = -torch.log1p(-score)  # the cross-entropy of each class if it is not the label
    class_cost = (absent.sum(1, keepdim=True) - absent - score.log())[image, class_ids[image, slot]]
    cost = class_cost - 3 * (overlap + 1e-7).log() + 1e5 * ~(inside & near)
    cost = cost.masked_fill(~eligible, torch.inf)

    top_k = min(_BEST_IOUS, cost.shape[1])
    dynamic_k = overlap.topk(top_k).values.sum(1, keepdim=True).int().clamp(min=1)
    cheapest = cost.topk(top_k, largest=False).indices
    matches = torch.zeros_like(eligible).scatter(
        1, cheapest, torch.arange(top_k, device=raw.device) < dynamic_k
    )
    matched_cost = raw.new_full((*real.shape, raw.shape[1]), torch.inf)
    matched_cost[image, slot] = cost.masked_fill(~matches, torch.inf)
    best_cost, best_object = matched_cost.min(1)
    return torch.where(best_cost.isfinite(), best_object, -1)


def detection_loss(
    raw: Tensor, anchors: Tensor, labels: Sequence[Labels]
) -> tuple[dict[str, Tensor], int]:
    """The box, object and class terms, and the number of positives that they are divided by.

    ``raw`` is (images, candidates, 5 + classes).
    """

    def padded(column: int) -> Tensor:
        batch = pad_sequence([torch.from_numpy(each[column]) for each in labels], batch_first=True)
        return torch.cat([batch, batch.new_zeros(len(batch), 1, *batch.shape[2:])], 1).to(
            raw.device
        )

    raw = torch.cat(
        [raw[..., :2], raw[..., 2:OBJECT].clamp(max=8), raw[..., OBJECT:]], dim=-1
    ).float()
    boxes, class_ids, ignored = padded(0).float(), padded(1), padded(2)
    # Ignored objects are assigned candidates too. Those, and any that overlap them, get no loss.
    assigned = assign(raw, anchors, boxes, class_ids, boxes[..., 2] > boxes[..., 0])
    positive = (assigned >= 0) & ~ignored.gather(1, assigned.clamp(min=0))
    with torch.no_grad():
        image, slot = ignored.nonzero(as_tuple=True)
        like_ignored = iou(boxes[image, slot, None], decode_boxes(raw, anchors)[image]) > 0.4
        near_ignored = _any_by_image(like_ignored, image, len(raw))
    supervised = positive | ((assigned < 0) & ~near_ignored)

    image, candidate = positive.nonzero(as_tuple=True)
    chosen, slot = raw[image, candidate], assigned[image, candidate]
    overlap = iou(decode_boxes(chosen, anchors[candidate]), boxes[image, slot])
    class_target = (
        F.one_hot(class_ids[image, slot], raw.shape[-1] - OBJECT - 1) * overlap.detach()[:, None]
    )
    cross_entropy = F.binary_cross_entropy_with_logits
    terms = {
        "box": 5 * (1 - overlap**2).sum(),
        "object": cross_entropy(
            raw[..., OBJECT], positive.float(), supervised.float(), reduction="sum"
        ),
        "class": cross_entropy(chosen[:, OBJECT + 1 :], class_target, reduction="sum"),
    }
    return {name: term / max(len(chosen), 1) for name, term in terms.items()}, len(chosen)
