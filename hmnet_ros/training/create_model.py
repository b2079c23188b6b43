"""The model with which a training run starts."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import torch

from hmnet_ros.datasets import Dataset, PictureDataset
from hmnet_ros.datasets.classes import class_key
from hmnet_ros.errors import SettingError
from hmnet_ros.models import ceutrack
from hmnet_ros.models.catalogue import DATASETS, published_spec
from hmnet_ros.models.hmnet import VARIANTS, Architecture, HMNet, ModelSpec
from hmnet_ros.models.weights import Model
from hmnet_ros.models.zoo import load_hmnet, load_tracker
from hmnet_ros.simulation.filming import DAVIS346
from hmnet_ros.simulation.world.scene import CLASSES, SURFACES
from hmnet_ros.training.pretrained import load_pretrained
from hmnet_ros.training.recipe import Recipe

_CLASSES = {"detection": CLASSES, "segmentation": SURFACES, "depth": ()}
_SCORE_THRESHOLD = 0.4
_NMS_IOU = 0.4
"""Below the paper's 0.65, as a briefly trained model scatters its boxes more."""
_DETAIL_CHANNELS = 64
_CLASS_LAYERS = (".cls_pred.", ".out.")
_OF_CLASSES = ("head.", "backbone.detail.")
_OF_ANY_TASK = ("backbone.", "head.neck.", "auxiliary.")
_PAST_THE_MEMORIES = (".readout.", "head.")
_IMAGE_OUTLETS = ("attention.proj", "ffn.fc2")
"""All that an image write adds to z3 passes through these."""


def check_classes(name: str, spec: ModelSpec) -> None:
    wanted = _CLASSES[spec.task]
    if (spec.classes[: len(wanted)] if spec.task == "detection" else spec.classes) != wanted:
        raise SettingError(
            f"{name} must begin with the classes of generated scenes: {_CLASSES[spec.task]}"
        )


def create_model(recipe: Recipe, dataset: Dataset | PictureDataset | None) -> Model:
    """Fresh, or with whatever fits of the weights of ``start_from``."""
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
    )
    if dataset and dataset.name in DATASETS:
        spec = published_spec(dataset.name, recipe.variant)
    elif dataset:
        spec = replace(spec, classes=dataset.spec.classes, trained_on=dataset.spec.trained_on)
    donor = load_hmnet(recipe.start_from) if recipe.start_from else None
    if donor:
        spec = _following(donor.spec, spec, dataset is not None and dataset.name in DATASETS)
    if spec.architecture.image_channels == 1:  # a dataset's constants may be for RGB
        spec = replace(spec, image_mean=ModelSpec.image_mean, image_std=ModelSpec.image_std)
    if dataset:  # as the model will see it
        scale = spec.scale(*dataset.spec.sensor)
        width, height = (-(-side // scale) for side in dataset.spec.sensor)
        spec = replace(spec, sensor=(width, height))
    if recipe.generated_share and spec.task != "detection":
        check_classes("with generated_share, the dataset", spec)
    model = HMNet(
        replace(
            spec, architecture=_altered(spec.architecture, recipe), lens=recipe.lens or spec.lens
        )
    )
    if donor:
        _inherit(model, donor)
    elif model.backbone.encoder is not None and recipe.pretrained:
        load_pretrained(model.backbone.encoder, recipe.pretrained)
    return model


def _altered(arch: Architecture, recipe: Recipe) -> Architecture:
    if recipe.add_frames and not arch.image_channels:
        if arch.levels < 3:
            raise SettingError("frames go into z3, so add_frames needs a model of three memories")
        arch = replace(arch, image_channels=3)
    if recipe.stills and recipe.task == "detection" and not arch.pyramid:
        raise SettingError("a detector trains on stills only with --variant mobile, as det-nano is")
    if recipe.stills and not (arch.detail or arch.pyramid):
        if not arch.image_channels:
            raise SettingError("stills needs a model that takes frames, or add_frames")
        arch = replace(arch, detail=_DETAIL_CHANNELS)
    if recipe.task != "segmentation":
        arch = replace(arch, detail=0)
    if recipe.readout % arch.group_width:
        raise SettingError(
            f"readout must be a multiple of {arch.group_width}, not {recipe.readout}"
        )
    return replace(arch, readout=recipe.readout or arch.readout)


def _following(donor: ModelSpec, wanted: ModelSpec, published: bool) -> ModelSpec:
    """The donor's architecture for the wanted task. A published dataset brings its constants."""
    history = _history(donor.trained_on, wanted.trained_on)
    if published:
        return replace(wanted, architecture=donor.architecture, trained_on=history)
    known = {class_key(name): name for name in donor.classes}
    classes = tuple(known.get(class_key(name), name) for name in wanted.classes)
    lens = 0.0 if wanted.task == "detection" != donor.task else donor.lens
    return replace(donor, task=wanted.task, classes=classes, trained_on=history, lens=lens)


@torch.no_grad()
def _inherit(model: HMNet, donor: HMNet) -> None:
    """A class keeps its weights by its name. An added image branch starts without effect."""
    theirs, same_task = donor.state_dict(), donor.spec.task == model.spec.task
    if donor.spec.architecture.readout != model.spec.architecture.readout:
        theirs = {k: v for k, v in theirs.items() if not any(map(k.count, _PAST_THE_MEMORIES))}
    for name, ours in model.state_dict().items():
        if name not in theirs or not (same_task or name.startswith(_OF_ANY_TASK)):
            continue
        if (
            model.spec.classes
            and name.startswith(_OF_CLASSES)
            and any(map(name.count, _CLASS_LAYERS))
        ):
            rows = dict(
                zip(donor.spec.classes, theirs[name].chunk(len(donor.spec.classes)), strict=True)
            )
            for label, own in zip(
                model.spec.classes, ours.chunk(len(model.spec.classes)), strict=True
            ):
                own.copy_(rows.get(label, own))
        else:
            ours.copy_(theirs[name])
    if model.spec.uses_frames and not donor.spec.uses_frames:
        for name in _IMAGE_OUTLETS:
            for parameter in model.get_submodule(f"backbone.image_write.{name}").parameters():
                parameter.zero_()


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
