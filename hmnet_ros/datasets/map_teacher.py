"""Labels a picture with a class mask and depth: a frozen DINOv2 under a light, bundled head."""

from __future__ import annotations

import math
from itertools import product
from pathlib import Path

import cv2
import numpy as np
import safetensors.torch
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor, nn

from hmnet_ros.errors import ModelError
from hmnet_ros.inference.devices import choose_device
from hmnet_ros.models.hmnet.layers import FeedForward, channels_first, channels_last, linear
from hmnet_ros.simulation.world.scene import SURFACES

BACKBONE = "facebook/dinov2-small"
HEAD = Path(__file__).parents[1] / "models" / "bundled" / "map-teacher.safetensors"
PATCH_PX = 14
SUBCELLS = 4
"""The head's predictions along each side of a patch."""
SKY_M_PER_PX = 0.6
"""What the head learns for the sky and all that is farther: 200 m through a common lens."""
_PATCHES = 768
"""Every picture is scaled to about this many, which are 448x336 pixels."""
_LAYERS = (6, 9, 12)
_BACKBONE_WIDTH, _WIDTH, _EDGE_WIDTH = 384, 128, 16
_NEIGHBOURS_PX, _REFINEMENTS = (1, 3, 7), 4
_SKY = SURFACES.index("background")
_IMAGENET_MEAN, _IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class PatchFeatures:
    """The frozen backbone. ``source`` is its name on the Hugging Face hub, or a folder."""

    def __init__(self, device: torch.device, source: str = BACKBONE) -> None:
        from transformers import AutoModel

        self._model = AutoModel.from_pretrained(
            source, use_safetensors=True, trust_remote_code=False
        )
        config = self._model.config
        if (config.model_type, getattr(config, "hidden_size", 0)) != ("dinov2", _BACKBONE_WIDTH):
            raise ModelError(f"masks and depth need {BACKBONE}, and {source} is another model")
        self._model.to(device).eval()

    @torch.no_grad()
    def __call__(self, rgb: NDArray[np.uint8]) -> Tensor:
        """(rows, columns, channels)"""
        scale = math.sqrt(_PATCHES / math.prod(rgb.shape[:2]))
        rows, columns = (min(max(1, round(side * scale)), _PATCHES) for side in rgb.shape[:2])
        method = cv2.INTER_AREA if scale * PATCH_PX < 1 else cv2.INTER_CUBIC
        fitted = cv2.resize(rgb, (columns * PATCH_PX, rows * PATCH_PX), interpolation=method)
        pixels = torch.from_numpy((fitted / 255 - _IMAGENET_MEAN) / _IMAGENET_STD).float()
        batch = channels_first(pixels[None]).to(self._model.device)
        states = self._model(batch, output_hidden_states=True).hidden_states
        layers = [F.layer_norm(states[i][0, 1:], [_BACKBONE_WIDTH]) for i in _LAYERS]
        return torch.cat(layers, dim=1).view(rows, columns, -1)


def guide(rgb: NDArray[np.uint8], features: Tensor) -> Tensor:
    """The picture in grey, at twice the size of the head's output. It shows where outlines lie."""
    size = [2 * SUBCELLS * side for side in features.shape[1::-1]]
    grey = cv2.resize(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), size, interpolation=cv2.INTER_AREA)
    return torch.from_numpy((grey - grey.mean()) / (grey.std() + 4))[None].float()


class _Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.mix = nn.Conv2d(_WIDTH, _WIDTH, 3, padding=1, groups=_WIDTH)
        self.ffn = FeedForward(_WIDTH, 2)

    def forward(self, x: Tensor) -> Tensor:
        return self.ffn(x, channels_last(self.mix(channels_first(x))))


class MapHead(nn.Module):
    """Gives the logits of ``SURFACES``, and then the logarithm of the metres that a pixel spans."""

    def __init__(self) -> None:
        super().__init__()
        outputs = len(SURFACES) + 1
        self.dropout, self.project = (
            nn.Dropout1d(0.15),
            linear(len(_LAYERS) * _BACKBONE_WIDTH, _WIDTH),
        )
        self.blocks = nn.Sequential(_Block(), _Block())
        self.coarse, self.spread = (
            linear(_WIDTH, outputs),
            linear(_WIDTH, _EDGE_WIDTH * SUBCELLS**2),
        )
        self.guide = nn.Conv2d(1, _EDGE_WIDTH, 4, 2, 1)
        self.edges = nn.Sequential(
            nn.ReLU(),
            nn.Conv2d(_EDGE_WIDTH, _EDGE_WIDTH, 3, padding=1),
            nn.ReLU(),
            nn.Conv2d(_EDGE_WIDTH, outputs, 3, padding=1),
        )

    def forward(self, features: Tensor, grey: Tensor) -> Tensor:
        """Takes a batch of patch features and of their guides, and gives channels-first maps."""
        kept = self.dropout(features.new_ones(len(features), features.shape[3], 1))
        x = self.blocks(self.project(features * kept[:, None, None, :, 0]))
        coarse = F.interpolate(channels_first(self.coarse(x)), None, SUBCELLS, "bilinear")
        fine = F.pixel_shuffle(channels_first(self.spread(x)), SUBCELLS) + self.guide(grey)
        return coarse + self.edges(fine.contiguous(memory_format=torch.channels_last))


def refined(probabilities: Tensor, pixels: Tensor) -> Tensor:
    """Moves the classes' outlines onto the picture's edges. Both arguments are channels-first.

    Each pixel takes the classes of those neighbours that look like it (Araslanov and Roth, 2020).
    """
    (_, height, width), reach = pixels.shape, max(_NEIGHBOURS_PX)
    steps = [step for step in product((-1, 0, 1), repeat=2) if any(step)]
    corners = [(reach + y * far, reach + x * far) for far in _NEIGHBOURS_PX for y, x in steps]

    def neighbours(maps: Tensor) -> list[Tensor]:
        padded = F.pad(maps, (reach,) * 4, mode="replicate")
        return [padded[:, y : y + height, x : x + width] for y, x in corners]

    differences = torch.stack([(other - pixels).abs().mean(0) for other in neighbours(pixels)])
    weights = (-differences / (0.15 * differences.mean(0) + 1)).softmax(0)
    for _ in range(_REFINEMENTS):
        others, probabilities = neighbours(probabilities), torch.zeros_like(probabilities)
        for other, weight in zip(others, weights, strict=True):
            probabilities.addcmul_(other, weight)
    return probabilities


def read_maps(raw: Tensor, rgb: NDArray[np.uint8]) -> tuple[NDArray[np.uint8], NDArray[np.float32]]:
    """A picture's mask and metres per pixel, from the head's output for it."""
    size, rows, columns = rgb.shape[1::-1], 2 * raw.shape[1], 2 * raw.shape[2]
    fine = F.interpolate(raw[None], (rows, columns), mode="bilinear")[0]
    pixels = torch.from_numpy(cv2.resize(rgb, (columns, rows), interpolation=cv2.INTER_AREA))
    probabilities = refined(fine[:-1].softmax(0), pixels.permute(2, 0, 1).to(fine).contiguous())
    likeliest = (
        F.interpolate(probabilities[None], scale_factor=2, mode="bilinear")[0].max(0).indices
    )
    mask, span = (
        cv2.resize(x.cpu().numpy(), size, interpolation=method)
        for x, method in (
            (likeliest.byte(), cv2.INTER_NEAREST_EXACT),
            (fine[-1].exp(), cv2.INTER_LINEAR),
        )
    )
    span = np.where((span > SKY_M_PER_PX / 2) | (mask == _SKY), np.inf, span)
    return np.asarray(mask, np.uint8), np.float32(
        raw.shape[2] / SUBCELLS * PATCH_PX / size[0]
    ) * span


class MapTeacher:
    """A single view shows how many metres a pixel spans. Times the focal length, that is depth.

    Raises:
        ModelError: If the backbone is another model.
    """

    classes = SURFACES

    def __init__(self, device: str = "auto", backbone: str = BACKBONE) -> None:
        self._device = choose_device(device)
        self._features, self._head = PatchFeatures(self._device, backbone), MapHead()
        self._head.load_state_dict(safetensors.torch.load_file(HEAD))
        self._head.to(self._device).eval()

    @torch.no_grad()
    def __call__(self, rgb: NDArray[np.uint8]) -> tuple[NDArray[np.uint8], NDArray[np.float32]]:
        """Each pixel's index into ``classes``, and the metres that it spans (inf in the sky)."""
        features = self._features(rgb)
        (raw,) = self._head(features[None], guide(rgb, features)[None].to(self._device))
        return read_maps(raw, rgb)
