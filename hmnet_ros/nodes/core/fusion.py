"""The class labels and the camera models that Autoware's ROI fusion accepts."""

from __future__ import annotations

from typing import Any

import numpy as np

from hmnet_ros.geometry.calibration import Calibration

_LABELS = {
    "car": 1,
    "truck": 2,
    "bus": 3,
    "trailer": 4,
    "motorcycle": 5,
    "bicycle": 6,
    "rider": 6,  # on a bicycle or a motorcycle; the bicycle is the more cautious guess
    "pedestrian": 7,
    "person": 7,
    "animal": 8,
}
_MODELS = ("plumb_bob", "rational_polynomial")
_COEFFICIENTS = (5, 8)


def autoware_label(class_name: str) -> int:
    """The class's label in ``ObjectClassification``. It is 0, unknown, if Autoware has none."""
    return _LABELS.get(class_name.lower(), 0)


def fusion_refusal(info: Any) -> str | None:
    """Why fusion cannot project into the camera of a ``CameraInfo``, or None if it can."""
    if info.distortion_model not in _MODELS or len(info.d) not in _COEFFICIENTS:
        return (
            f"it has {len(info.d)} coefficients of {info.distortion_model[:40]!r}, "
            f"and fusion takes only 5 or 8 of {' or '.join(_MODELS)}"
        )
    return None if info.p[0] > 0 else "it has no projection matrix"


def for_fusion(info: Any, rectified: bool) -> Calibration:
    """The calibration to publish beside the boxes. For rectified boxes it is a pinhole camera."""
    k, r, model, d = np.reshape(info.k, (3, 3)), info.r, info.distortion_model, list(info.d)
    p = np.reshape(info.p, (3, 4)) if info.p[0] else np.insert(k, 3, 0, axis=1)
    if rectified or not np.any(r):
        r = np.eye(3)
    if rectified:
        k = p[:, :3]
    if rectified or not any(d):
        model, d = "plumb_bob", []
    if model == "plumb_bob":
        d += [0] * (5 - len(d))
    matrices = (tuple(np.ravel(m).astype(float).tolist()) for m in (d, k, r, p))
    return Calibration(info.width, info.height, model, *matrices)
