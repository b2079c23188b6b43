"""Choosing where a model runs."""

from __future__ import annotations

import re
import warnings
from typing import TYPE_CHECKING, NamedTuple

from hmnet_ros.errors import SettingError
from hmnet_ros.models.zoo import BUNDLED, ModelName, has_torch, is_exported

if TYPE_CHECKING:
    import torch

_NUMBER = r"(:(0|[1-9]\d?))?"
_DEVICE = re.compile(
    r"(?P<kind>auto|cpu|cuda|tensorrt|openvino)(?P<provider>ExecutionProvider)?(?P<which>:.+)?",
    re.IGNORECASE,
)
_WHICH = {"cuda": _NUMBER, "tensorrt": _NUMBER, "openvino": r"(:(CPU|GPU|NPU)(\.\d)?)?"}
"""What may follow the kind of a device, to tell one from another."""


class Placement(NamedTuple):
    device: str
    is_provider: bool
    """Whether it must be ONNX Runtime that runs the model there."""


def place(name: str, model: ModelName) -> Placement:
    """Where an engine runs a model.

    ``cuda`` is ONNX Runtime's provider for an exported model or without torch, and else torch's.

    Raises:
        SettingError: If the name is unknown, or torch's device does not work.
    """
    match = _DEVICE.fullmatch(name)
    kind, which = (match["kind"].lower(), match["which"] or "") if match else ("", "")
    if not (match and re.fullmatch(_WHICH.get(kind, ""), which)):
        raise SettingError(
            "device must be auto, cpu, cuda, tensorrt or openvino, or such as cuda:1 or "
            f"openvino:GPU, not {name!r}"
        )
    without_torch = is_exported(model) or not has_torch()
    if kind == "cpu" or (kind == "auto" and (without_torch or model in BUNDLED)):
        return Placement("cpu", bool(match["provider"]))
    if kind == "auto" or (kind == "cuda" and not (without_torch or match["provider"])):
        return Placement(str(choose_device(kind + which)), False)
    return Placement(kind + which, True)


def choose_device(name: str) -> torch.device:
    """torch's device for ``auto``, ``cpu``, ``cuda`` or ``cuda:N``. ``auto`` is CUDA if it works.

    Raises:
        SettingError: If the name is none of those, or that device does not work.
    """
    import torch

    if name == "auto":
        return torch.device("cpu" if _cuda_failure("cuda") else "cuda")
    if not re.fullmatch(f"cpu|cuda{_NUMBER}", name):
        raise SettingError(f"device must be auto, cpu, cuda or cuda:N, not {name!r}")
    if name != "cpu" and (failure := _cuda_failure(name)):
        raise SettingError(
            f"device {name} does not work with torch {torch.__version__} ({failure}): "
            "install a torch that was built for this GPU and its driver, or set device to cpu"
        )
    return torch.device(name)


def _cuda_failure(name: str) -> str | None:
    """Why a kernel does not run there. torch counts GPUs that it has no driver or kernels for."""
    import torch

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # they repeat the error, over many lines
            torch.ones(1, device=name).item()
    except (AssertionError, RuntimeError) as error:
        return re.split(r"\. |\n", str(error).strip())[0]
    return None
