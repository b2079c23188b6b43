"""The operators for wide models, against the plain modules."""

import os
import subprocess
import sys
from copy import deepcopy

import pytest
import torch
from torch import nn

from hmnet_ros.inference.backends.gated_towers import GatedTowers
from hmnet_ros.inference.backends.packed import pack
from hmnet_ros.models.hmnet import Architecture
from hmnet_ros.models.hmnet.architecture import OBJECT
from hmnet_ros.models.hmnet.detection import Towers
from hmnet_ros.models.hmnet.layers import FeedForward, conv_bn_relu


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def packed(module):
    for layer in module.eval().requires_grad_(False).modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.running_mean.normal_(std=0.2)
            layer.running_var.uniform_(0.1, 0.3)
    pack(twin := deepcopy(module))
    return twin


@pytest.mark.parametrize(
    "grid", [(1, 1), (3, 5), (1, 300), (300, 2), (17, 22), (16, 24), (171, 150)]
)
@pytest.mark.parametrize("stride", [1, 2])
def test_a_packed_convolution_equals_the_plain_one_on_any_grid(grid, stride):
    plain, x = conv_bn_relu(32, 48, stride=stride), torch.randn(1, 32, *grid)
    torch.testing.assert_close(packed(plain)(x), plain(x), rtol=0, atol=1e-4)


@pytest.mark.parametrize("share", [0, 0.01, 0.1, 0.5, 1])
def test_gated_towers_give_the_classes_of_every_cell_that_can_pass(share):
    plain, x = Towers(Architecture((32,), readout=32), 3), torch.randn(1, 32, 30, 38)
    x[..., 0, 0] *= 9  # a candidate in the corner
    twin, expected = packed(plain), plain(x)[0]
    chances = expected[OBJECT].sigmoid()
    threshold = float(chances.quantile(1 - share)) if share else 1.0
    ours, passing = GatedTowers(twin, lambda: threshold)(x)[0], chances >= threshold
    torch.testing.assert_close(ours[: OBJECT + 1], expected[: OBJECT + 1], rtol=0, atol=1e-4)
    torch.testing.assert_close(ours[:, passing], expected[:, passing], rtol=0, atol=1e-4)
    assert (ours[-1] != 0).float().mean() == pytest.approx(share if share < 0.2 else 1, abs=0.02)


def test_public_functions_serve_where_the_private_operators_are_missing(monkeypatch):
    monkeypatch.setattr("hmnet_ros.inference.backends.packed._ONEDNN", object())
    for grid, stride in (((17, 22), 1), ((5, 6), 2)):
        plain, x = conv_bn_relu(32, 48, stride=stride), torch.randn(1, 32, *grid)
        torch.testing.assert_close(packed(plain)(x), plain(x), rtol=0, atol=1e-4)
    plain, x = FeedForward(32, 2), torch.randn(5, 32)
    torch.testing.assert_close(packed(plain)(x, x), plain(x, x))


def test_onnx_runtime_keeps_no_telemetry(tmp_path):
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("ORT_", "XDG_"))}
    code = "from hmnet_ros.inference import Tracker; Tracker('track-nano', 64, 48, device='cpu')"
    subprocess.run([sys.executable, "-c", code], env=inherited | {"HOME": tmp_path}, check=True)
    assert list(tmp_path.glob("**/Microsoft")) == []
