"""Choosing where a model runs."""

from __future__ import annotations

import os
import re
import warnings

import torch

from hmnet_ros.errors import SettingError
from hmnet_ros.models.zoo import BUNDLED


def choose_device(name: str, model: str | os.PathLike[str] | None = None) -> torch.device:
    """The device for ``auto``, ``cpu``, ``cuda`` or ``cuda:N``.

    ``auto`` is the CPU if ``model`` names a bundled model, and otherwise CUDA where it works.

    Raises:
        SettingError: If the name is none of those, or that device does not work.
    """
    if name == "auto":
        return torch.device("cpu" if model in BUNDLED or _cuda_failure("cuda") else "cuda")
    if not re.fullmatch(r"cpu|cuda(:(0|[1-9]\d?))?", name):
        raise SettingError(f"device must be auto, cpu, cuda or cuda:N, not {name!r}")
    if name != "cpu" and (failure := _cuda_failure(name)):
        raise SettingError(
            f"device {name} does not work with torch {torch.__version__} ({failure}): "
            "install a torch that was built for this GPU and its driver, or set device to cpu"
        )
    return torch.device(name)


def _cuda_failure(name: str) -> str | None:
    """Why a kernel does not run there. torch counts GPUs that it has no driver or kernels for."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # they repeat the error, over many lines
            torch.ones(1, device=name).item()
    except (AssertionError, RuntimeError) as error:
        return re.split(r"\. |\n", str(error).strip())[0]
    return None
