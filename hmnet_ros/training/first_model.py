"""The model with which a training run starts."""

from __future__ import annotations

from dataclasses import replace

from hmnet_ros.errors import SettingError
from hmnet_ros.models.hmnet import VARIANTS, HMNet, ModelSpec
from hmnet_ros.models.zoo import load_model
from hmnet_ros.simulation.filming import DAVIS346
from hmnet_ros.simulation.scene import CLASSES, SURFACES
from hmnet_ros.training.recipe import Recipe

_CLASSES = {"detection": CLASSES, "segmentation": SURFACES, "depth": ()}
_NMS_IOU = 0.4
"""Below the paper's 0.65, as a briefly trained model scatters its boxes more."""


def check_classes(name: str, spec: ModelSpec) -> None:
    if spec.classes != _CLASSES[spec.task]:
        raise SettingError(
            f"{name} must have the classes of generated scenes: {_CLASSES[spec.task]}"
        )


def first_model(recipe: Recipe) -> HMNet:
    """Fresh, or with the weights of ``start_from``. Another task's model gives all but its head."""
    source = "generated street scenes" + (" with photographs" if recipe.imagery else "")
    spec = ModelSpec(
        VARIANTS[recipe.variant],
        _CLASSES[recipe.task],
        DAVIS346,
        source,
        recipe.task,
        nms_iou=_NMS_IOU,
        lens=recipe.lens,
    )
    if not recipe.start_from:
        return HMNet(spec)
    donor = load_model(recipe.start_from)
    if source not in donor.spec.trained_on:
        source = f"{donor.spec.trained_on}, then {source}"
    donor.spec = replace(donor.spec, trained_on=source, lens=recipe.lens)
    if donor.spec.task == recipe.task:
        check_classes(recipe.start_from, donor.spec)
        return donor
    model = HMNet(replace(donor.spec, task=spec.task, classes=spec.classes))
    model.backbone = donor.backbone
    necks = [each.head.get_submodule("neck") for each in (model, donor)]
    if type(necks[0]) is type(necks[1]):
        model.head.add_module("neck", necks[1])
    return model
