"""Choosing where a model runs."""

from __future__ import annotations

import re

import torch

from hmnet_ros.errors import SettingError
from hmnet_ros.models.hmnet import Architecture


def choose_device(name: str) -> torch.device:
    """``auto``, ``cpu``, ``cuda`` or ``cuda:N``. Raises :class:`SettingError` if it is absent."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if not re.fullmatch(r"cpu|cuda(:(0|[1-9]\d?))?", name):
        raise SettingError(f"device must be auto, cpu, cuda or cuda:N, not {name!r}")
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        found = torch.cuda.device_count()
        raise SettingError(f"device {name} is not there: torch finds {found} CUDA devices")
    return device


def choose_threads(architecture: Architecture) -> int:
    """One thread for a narrow model, whose operators end before a second one could wake."""
    return 1 if architecture.channels[0] < 64 else torch.get_num_threads()
