"""Trains the head of the teacher that `hmnet label` uses for masks and depth.

    python tools/train_teacher.py PICTURES PHOTOS OUTPUT.safetensors

PICTURES holds photographs with COCO boxes, and PHOTOS is the imagery for generated scenes. The
scenes have exact masks and depth. The photographs have neither, and teach by weaker signs:

- Boxes say where cars and people are, and where they are not. Their heights give the scale.
- The ground is a plane, and what stands on it is upright.
- teacher_points.npz gives the class of some patches. These are model-labelled: DINOv2's features
  were clustered, and a vision-language model named the clusters that showed one class.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import safetensors.torch
import torch
import torch.nn.functional as F
from torch import Tensor
from tqdm import trange

from hmnet_ros.common.rng import Rng
from hmnet_ros.datasets.files import read_image
from hmnet_ros.datasets.map_teacher import (
    PATCH_PX,
    SKY_M_PER_PX,
    SUBCELLS,
    MapHead,
    PatchFeatures,
    guide,
)
from hmnet_ros.recordings.coco import ANNOTATIONS, read_coco
from hmnet_ros.simulation.sensor import Exposure
from hmnet_ros.simulation.world.generator import SceneGenerator
from hmnet_ros.simulation.world.scene import SURFACES
from hmnet_ros.simulation.world.textures import Textures
from hmnet_ros.training.losses.dense import skewed
from hmnet_ros.training.optimiser import Optimiser
from hmnet_ros.training.settings import OptimisationSettings

SKY, _, _, PERSON, POLE, ROAD, SIDEWALK, _, CAR, _, SIGN = range(len(SURFACES))
BOXED = {
    **dict.fromkeys(("car", "truck", "bus"), CAR),
    **dict.fromkeys(("pedestrian", "rider"), PERSON),
    **dict.fromkeys(("traffic_light", "traffic_sign"), SIGN),
}
HEIGHTS = {"pedestrian": (1.66, 2.3, 4.5), "car": (1.48, 0.35, 1.0)}
"""A box's usual height in metres, and the heights over widths at which it shows a whole object."""
SCENE_WEIGHTS = torch.tensor([1, 0.6, 1.3, 1.2, 1.5, 0.9, 0.8, 0.7, 1.1, 1, 1.6])
POINT_WEIGHTS = torch.tensor([1.5, 1.6, 1.5, 1, 0.6, 2, 0.7, 1.3, 1, 0.8, 1])
UPRIGHT_M = torch.tensor([0, 5, 1, 1.6, 4, 0, 0, 0, 1.3, 1, 0])
"""Up to this height, each class is as far away as the ground below it."""
CAMERA_HEIGHT_M = 1.5
FAR = math.log(SKY_M_PER_PX)


class Rendered(NamedTuple):
    features: Tensor
    grey: Tensor
    mask: Tensor
    log_span: Tensor


class Photograph(NamedTuple):
    features: Tensor
    grey: Tensor
    boxes: list[tuple[str, float, list[float]]]
    """Class, score, and x, y, width and height as shares of the picture."""
    boxed: set[int]
    """The classes whose every object has a box."""
    points: Tensor
    """Rows of a patch's row, its column and its class."""


def rendered(features: Tensor, grey: Tensor, mask, span) -> Rendered:
    """Scenes call both the sky and odd objects background. Only the sky is taught as such."""
    size = [SUBCELLS * side for side in features.shape[1::-1]]
    mask, span = (cv2.resize(x, size, interpolation=cv2.INTER_NEAREST_EXACT) for x in (mask, span))
    mask = np.where((mask == SKY) & np.isfinite(span), 255, mask)
    return Rendered(features, grey, torch.tensor(mask), torch.tensor(span).log().clamp(max=FAR))


def scenes(backbone: PatchFeatures, imagery: Path, count: int = 1200) -> Iterator[Rendered]:
    generators = SceneGenerator(Textures(imagery)), SceneGenerator(Textures())
    for seed in trange(count):
        rng = Rng(f"teacher {seed}")
        (rig,) = rng.choices(["drive", "walk", "street", "elevated", "indoor"], [70, 11, 8, 9, 2])
        options = {
            "lens": rng.log_uniform(0.5, 1.5),
            "people": rng.randint(1, 2),
            "furniture": rng.randint(0, 10),
            "queues": rng.bernoulli(0.3),
        }
        scene = generators[seed % 2].generate(seed, (448, 336), rig, **options)
        view = scene.render(0.15)
        rgb = np.dstack([Exposure(rng, view.brightness).develop(view.brightness)] * 3)
        features, span = backbone(rgb).half(), view.depth_m / scene.camera.focal
        yield rendered(features, guide(rgb, features), view.surfaces, span)


def photographs(backbone: PatchFeatures, folder: Path) -> Iterator[Photograph]:
    """Those that teacher_points.npz lists."""
    stored = np.load(Path(__file__).with_name("teacher_points.npz"))
    numbers, points = {name: i for i, name in enumerate(stored["names"])}, stored["points"]
    for file in sorted(folder.rglob(ANNOTATIONS)):
        names, images, _ = read_coco(file)
        boxed = {BOXED.get(names[box.category_id]) for image in images for box in image.boxes}
        for image in images:
            if (number := numbers.get(Path(image.file_name).name)) is not None:
                rgb = read_image(file.parent / image.file_name)
                features, size = backbone(rgb).half(), rgb.shape[1::-1] * 2
                boxes = [
                    (names[box.category_id], box.score or 1, np.divide(box.bbox, size).tolist())
                    for box in image.boxes
                ]
                own = torch.tensor(points[points[:, 0] == number, 1:].astype(int))
                yield Photograph(features, guide(rgb, features), boxes, boxed - {None}, own)


def scene_loss(raw: Tensor, scene: Rendered) -> Tensor:
    error, mask = raw[-1] - scene.log_span, scene.mask[None].long()
    labels = F.cross_entropy(
        raw[None, :-1], mask, SCENE_WEIGHTS, ignore_index=255, label_smoothing=0.02
    )
    depth = (skewed(error) * torch.where(scene.log_span < FAR - 0.7, 1, 0.4)).mean()
    slopes = (
        error[::n, ::n].diff(dim=axis).abs().clamp(max=0.5) for n in (2, 8) for axis in (0, 1)
    )
    return labels.nan_to_num() + 3 * depth + sum(slope.mean() for slope in slopes)


def robust(probability: Tensor) -> Tensor:
    """Generalised cross-entropy, which wrong labels sway little."""
    return (1 - (probability + 1e-5) ** 0.4) / 0.4


def point_loss(probabilities: Tensor, points: Tensor) -> Tensor:
    """A pole or a sign need fill only a third of its patch."""
    rows, columns, classes = points.T
    patches = probabilities.unflatten(2, (-1, SUBCELLS)).unflatten(1, (-1, SUBCELLS))
    cells = patches[classes, rows, :, columns].flatten(1)
    thin, weights = (classes == POLE) | (classes == SIGN), POINT_WEIGHTS[classes]
    found = torch.where(thin, cells.topk(5).values.mean(1), cells.mean(1))
    return (robust(found) * weights).sum() / (weights.sum() + 10)


def box_loss(
    probabilities: Tensor, log_span: Tensor, photo: Photograph
) -> tuple[Tensor, list[tuple[float, float]]]:
    """Also gives the row and the log span at which each object of known height stands."""
    height, width = log_span.shape
    outside = {kind: torch.ones_like(log_span) for kind in photo.boxed}
    inside, sizes, footings = [], [], []
    for name, score, (x, y, across, down) in photo.boxes:
        x1, x2 = max(0, round(x * width)), min(width, round((x + across) * width))
        y1, y2 = max(0, round(y * height)), min(height, round((y + down) * height))
        kind = BOXED.get(name)
        for excused in outside.keys() & {kind} if kind else outside:
            outside[excused][y1 : max(y2, y1 + 1), x1 : max(x2, x1 + 1)] = 0
        if not kind or score < 0.85 or x2 <= x1 or y2 <= y1:
            continue
        # The object touches each row and column of its box, whose middle shows it or another.
        box, top, left = probabilities[:, y1:y2, x1:x2], (y2 - y1) // 4, (x2 - x1) // 3
        middle = box[
            [kind] if kind == SIGN else [CAR, PERSON], top : -top or None, left : -left or None
        ]
        reach = box[kind].amax(0).mean() + box[kind].amax(1).mean()
        inside.append(2 - reach + robust(middle.sum(0)).mean())
        height_m, low, high = HEIGHTS.get(name, (0, 0, 0))
        whole = min(x1, y1, width - x2, height - y2) > 0 and y2 - y1 >= 5 and score > 0.95
        if whole and low < (y2 - y1) / (x2 - x1) < high and (own := box[kind] > 0.6).any():
            true = math.log(height_m / (down * height / SUBCELLS * PATCH_PX))
            ground = probabilities[[ROAD, SIDEWALK], y2, x1:x2].sum(0) > 0.5
            sizes.append((log_span[y1:y2, x1:x2][own].quantile(0.4) - true).abs())
            footings += [((y + down) * height, true)] * bool(ground.any())
    strays = sum(-((1.0001 - probabilities[k]).log() * free).mean() for k, free in outside.items())
    of_masks = 1.5 * strays + 0.12 * sum(inside) / (len(inside) + 1)
    return of_masks + 1.2 * sum(sizes) / (len(sizes) + 2), footings


def ground_plane(ground: Tensor, log_span: Tensor, footings: list[tuple[float, float]]) -> Tensor:
    """The log span of level ground in each row, for the likeliest horizon and camera height."""
    rows = ground.nonzero()[:, 0] + 0.5
    top, far = rows.quantile(torch.tensor([0.01, 0.12])).tolist()
    horizons = top - torch.logspace(-0.5, 2.2, 50)[:, None]
    heights_m = torch.logspace(-0.2, 1.1, 50)

    def at(row, horizon=horizons, height_m=heights_m):
        below_px = (row - horizon).clamp(min=1e-3) / SUBCELLS * PATCH_PX
        return (height_m / below_px).log().clamp(max=FAR)

    def surprise(error, spread):  # with heavy tails
        return 2 * (1 + (error / spread) ** 2 / 3).log()

    own = log_span[int(far)][ground[int(far)]].median().nan_to_num(-3)
    cost = 1.5 * surprise((heights_m / CAMERA_HEIGHT_M).log(), 0.18) + surprise(at(far) - own, 0.25)
    cost = cost + sum(surprise(at(row) - true, 0.14) for row, true in footings)
    best = divmod(int(cost.argmin()), len(heights_m))
    return at(torch.arange(len(ground)) + 0.5, horizons[best[0]], heights_m[best[1]])


def layout_loss(probabilities: Tensor, log_span: Tensor, footings: list) -> Tensor:
    """The sky is far, the ground is a plane, and what stands on it is as far as its foot."""
    certainty, mask = probabilities.detach().max(0)
    loss = 0.4 * ((log_span - FAR).abs() * ((mask == SKY) & (certainty > 0.8))).mean()
    ground = (mask == ROAD) | (mask == SIDEWALK)
    ground &= probabilities[[ROAD, SIDEWALK]].sum(0) > 0.7
    if ground.float().mean() < 0.04:
        return loss
    plane, rows = (
        ground_plane(ground, log_span.detach(), footings),
        torch.arange(len(mask))[:, None],
    )
    foot = torch.where(ground, rows, len(mask) - 1).flip(0).cummin(0).values.flip(0)
    above_m = (foot - rows) / SUBCELLS * PATCH_PX * plane[foot].exp()
    stands = ground.gather(0, foot) & (mask == mask.gather(0, (foot - 2).clamp(min=0)))
    stands &= (above_m < UPRIGHT_M[mask]) & (plane[foot] < FAR - 1.5)
    weights = torch.where(ground, 1.0 * (plane[foot] < FAR - 1), 0.6 * stands)
    overhang = 0.1 * (mask == CAR)  # a bumper is nearer than the ground that shows below it
    return loss + 3 * (skewed(log_span - plane[foot] + overhang) * weights).mean()


def photograph_loss(raw: Tensor, photo: Photograph) -> Tensor:
    probabilities = raw[:-1].softmax(0)
    of_boxes, footings = box_loss(probabilities, raw[-1], photo)
    of_layout = layout_loss(probabilities, raw[-1], footings)
    return point_loss(probabilities, photo.points) + of_boxes + of_layout


def train(
    scenes: Sequence[Rendered], photos: Sequence[Photograph], head: MapHead, iterations: int = 1500
) -> MapHead:
    torch.set_flush_denormal(True)
    rng = Rng(iterations)
    optimiser = Optimiser(head, OptimisationSettings(iterations=iterations, learning_rate=4e-3), 0)
    for _ in trange(iterations):
        for samples, loss in ((scenes, scene_loss), (photos, photograph_loss)):
            for sample in rng.choices(samples, k=4):
                (raw,) = head(sample.features[None].float(), sample.grey[None])
                (loss(raw, sample) / 4).backward()
        optimiser.step()
    return head


def save(head: MapHead, path: Path) -> None:
    tensors = {name: tensor.half().contiguous() for name, tensor in head.state_dict().items()}
    safetensors.torch.save_file(tensors, path)


if __name__ == "__main__":
    pictures, imagery, output = map(Path, sys.argv[1:])
    torch.manual_seed(0)
    backbone = PatchFeatures(torch.device("cpu"))
    save(train([*scenes(backbone, imagery)], [*photographs(backbone, pictures)], MapHead()), output)
