"""The model with which a training run starts."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from hmnet_ros.errors import SettingError
from hmnet_ros.models import ceutrack
from hmnet_ros.models.hmnet import VARIANTS, HMNet, ModelSpec
from hmnet_ros.models.weights import Model
from hmnet_ros.models.zoo import load_hmnet, load_tracker
from hmnet_ros.simulation.filming import DAVIS346
from hmnet_ros.simulation.scene import CLASSES, SURFACES
from hmnet_ros.training.recipe import Recipe

_CLASSES = {"detection": CLASSES, "segmentation": SURFACES, "depth": ()}
_SCORE_THRESHOLD = 0.4
_NMS_IOU = 0.4
"""Below the paper's 0.65, as a briefly trained model scatters its boxes more."""


def check_classes(name: str, spec: ModelSpec) -> None:
    if spec.classes != _CLASSES[spec.task]:
        raise SettingError(
            f"{name} must have the classes of generated scenes: {_CLASSES[spec.task]}"
        )


def first_model(recipe: Recipe) -> Model:
    """Fresh, or with the weights of ``start_from``. Another task's model gives all but its head."""
    source = "generated street scenes" + (" with photographs" if recipe.imagery else "")
    if recipe.task == "tracking":
        return _first_tracker(recipe, Path(recipe.dataset).name if recipe.dataset else source)
    spec = ModelSpec(
        VARIANTS[recipe.variant],
        _CLASSES[recipe.task],
        DAVIS346,
        source,
        recipe.task,
        score_threshold=_SCORE_THRESHOLD,
        nms_iou=_NMS_IOU,
        lens=recipe.lens,
    )
    if not recipe.start_from:
        return HMNet(spec)
    donor = load_hmnet(recipe.start_from)
    history = _history(donor.spec.trained_on, source)
    donor.spec = replace(donor.spec, trained_on=history, lens=recipe.lens)
    if donor.spec.task == recipe.task:
        check_classes(recipe.start_from, donor.spec)
        return donor
    model = HMNet(replace(donor.spec, task=spec.task, classes=spec.classes))
    model.backbone = donor.backbone
    necks = [each.head.get_submodule("neck") for each in (model, donor)]
    if type(necks[0]) is type(necks[1]):
        model.head.add_module("neck", necks[1])
    return model


def _first_tracker(recipe: Recipe, source: str) -> ceutrack.CEUTrack:
    if not recipe.start_from:
        sizes = ceutrack.VARIANTS[recipe.variant]
        return ceutrack.CEUTrack(
            ceutrack.TrackerSpec(sizes, source, score_threshold=_SCORE_THRESHOLD)
        )
    donor = load_tracker(recipe.start_from)
    donor.spec = replace(donor.spec, trained_on=_history(donor.spec.trained_on, source))
    return donor


def _history(before: str, source: str) -> str:
    return before if source in before else f"{before}, then {source}"
