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
from hmnet_ros.models.weights import Model, renamed
from hmnet_ros.models.zoo import load_hmnet, load_tracker
from hmnet_ros.simulation.filming import DAVIS346
from hmnet_ros.training.pretrained import load_pretrained
from hmnet_ros.training.recipe import Recipe
from hmnet_ros.training.settings import ModelSettings
from hmnet_ros.training.tasks import HMNetTask

_SCORE_THRESHOLD = 0.4
_NMS_IOU = 0.4
"""Below the paper's 0.65, as a briefly trained model scatters its boxes more."""
_DETAIL_CHANNELS = 64
_CLASS_LAYERS = (".cls_pred.", ".out.")
_NOMINAL_LENS, NOMINAL_DEPTH_RANGE_M = 0.75, (1.0, 160.0)
"""Through lenses of 0.5 to 1.5 sensor widths, this range always holds 2 to 80 m."""
_READOUT_WIDE = (".readout.", "heads.")
_IMAGE_OUTPUTS = ("attention.proj", "ffn.fc2")
"""All that an image write adds to z3 passes through these."""


def _check_classes(spec: ModelSpec, task: HMNetTask) -> None:
    """Boxes of generated scenes are matched by class name, but their masks are not."""
    if task.dense_labels and spec.classes != task.scene_classes:
        raise SettingError(
            f"with generated_share, the dataset must have these classes: {task.scene_classes}"
        )


def create_model(recipe: Recipe, dataset: Dataset | PictureDataset | None) -> Model:
    """A new model, with those weights of ``start_from`` that fit it."""
    scenes = "generated street scenes" + (" with photographs" if recipe.scenes.imagery else "")
    if recipe.task.hmnet:
        return _create_hmnet(recipe, recipe.task.hmnet, dataset, scenes)
    videos = recipe.data.dataset
    return _create_tracker(recipe.model, Path(videos).name if videos else scenes)


def _create_hmnet(
    recipe: Recipe, task: HMNetTask, dataset: Dataset | PictureDataset | None, scenes: str
) -> HMNet:
    settings = recipe.model
    spec = ModelSpec(
        VARIANTS[settings.variant],
        task.scene_classes,
        DAVIS346,
        scenes,
        settings.task,
        score_threshold=_SCORE_THRESHOLD,
        nms_iou=_NMS_IOU,
    )
    if dataset and dataset.name in DATASETS:
        spec = published_spec(dataset.name, settings.variant)
    elif dataset:
        spec = replace(spec, classes=dataset.spec.classes, trained_on=dataset.spec.trained_on)
    donor = load_hmnet(settings.start_from) if settings.start_from else None
    if donor:  # its head for this task comes first, if it has one
        donor.with_tasks(sorted(donor.specs, key=lambda name: name != settings.task))
        spec = _fine_tuned_spec(donor.spec, spec, dataset is not None and dataset.name in DATASETS)
    if spec.architecture.image_channels == 1:  # a dataset's constants may be for RGB
        spec = replace(spec, image_mean=ModelSpec.image_mean, image_std=ModelSpec.image_std)
    if dataset:  # the sensor's size after any downscaling
        scale = spec.scale(*dataset.spec.sensor)
        width, height = (-(-side // scale) for side in dataset.spec.sensor)
        spec = replace(spec, sensor=(width, height))
    if recipe.data.generated_share:
        _check_classes(spec, task)
    same_task = donor is not None and donor.spec.task == spec.task
    if task.has_lens:
        spec = _with_lens(spec, donor.spec if donor and same_task else None, dataset)
    if task.dense_labels and spec.architecture.pyramid and not same_task:
        decoder = spec.architecture.decoder or VARIANTS["mobile"].decoder
        spec = replace(spec, architecture=replace(spec.architecture, decoder=decoder))
    spec = replace(spec, architecture=_adjusted(spec.architecture, recipe, task))
    model = HMNet(spec, *(_kept_heads(donor, spec) if donor and recipe.freeze.keep_heads else ()))
    if donor:
        _inherit(model, donor)
    elif model.backbone.encoder is not None and settings.pretrained:
        load_pretrained(model.backbone.encoder, settings.pretrained)
    return model


def _with_lens(
    spec: ModelSpec, before: ModelSpec | None, dataset: Dataset | PictureDataset | None
) -> ModelSpec:
    """Depth is learned for a recording's own lens, or else for one nominal lens."""
    if dataset and dataset.name in DATASETS:
        return spec
    if before is None:
        before = replace(
            spec, sensor=DAVIS346, lens=_NOMINAL_LENS, depth_range_m=NOMINAL_DEPTH_RANGE_M
        )
    lens = dataset.spec.lens if isinstance(dataset, Dataset) else 0.0
    spec = replace(spec, lens=lens or before.focal_px / spec.sensor[0] or _NOMINAL_LENS)
    # The range goes with the focal length, so that the first weights are still right.
    factor = spec.focal_px / before.focal_px if before.lens else 1.0
    near_m, far_m = before.depth_range_m
    return replace(spec, depth_range_m=(near_m * factor, far_m * factor))


def _kept_heads(donor: HMNet, spec: ModelSpec) -> list[ModelSpec]:
    """The specs of the donor's heads for other tasks, beside a head of this spec."""
    if replace(spec.architecture, decoder=0) != replace(donor.spec.architecture, decoder=0):
        raise SettingError("with keep_heads, the model's architecture cannot change")
    shared = {name: getattr(spec, name) for name in ("architecture", "sensor")}
    return [
        replace(other, **shared, lens=other.focal_px / spec.sensor[0])
        for other in donor.specs.values()
        if other.task != spec.task
    ]


def _adjusted(arch: Architecture, recipe: Recipe, task: HMNetTask) -> Architecture:
    """With the branches and the width that the recipe asks for."""
    readout = recipe.model.readout
    if recipe.model.add_frames and not arch.image_channels:
        if arch.levels < 3:
            raise SettingError("frames go into z3, so add_frames needs a model of three memories")
        arch = replace(arch, image_channels=3)
    if recipe.freeze.stills and not arch.pyramid:
        if not task.has_frame_detail:
            raise SettingError(
                f"for {recipe.model.task}, stills needs --variant mobile or --start-from nano"
            )
        if not arch.image_channels:
            raise SettingError("stills needs a model that takes frames, or add_frames")
        arch = replace(arch, detail=arch.detail or _DETAIL_CHANNELS)
    if not task.has_frame_detail:
        arch = replace(arch, detail=0)
    if readout % arch.group_width:
        raise SettingError(f"readout must be a multiple of {arch.group_width}, not {readout}")
    return replace(arch, readout=readout or arch.readout)


def _fine_tuned_spec(donor: ModelSpec, wanted: ModelSpec, published: bool) -> ModelSpec:
    """The donor's architecture for the wanted task. A published dataset brings its constants."""
    history = _history(donor.trained_on, wanted.trained_on)
    if published:
        return replace(wanted, architecture=donor.architecture, trained_on=history)
    known = {class_key(name): name for name in donor.classes}
    classes = tuple(known.get(class_key(name), name) for name in wanted.classes)
    lens = donor.lens if wanted.task == donor.task else 0.0
    return replace(donor, task=wanted.task, classes=classes, trained_on=history, lens=lens)


@torch.no_grad()
def _inherit(model: HMNet, donor: HMNet) -> None:
    """Copy the weights that fit, matching classes by name. A new image branch starts at zero."""
    task, theirs = model.spec.task, donor.state_dict()
    if task not in donor.specs:  # the neck and the frame detail branch suit any task
        shared = "heads.{}.neck.", *["backbone.details.{}."] * bool(model.spec.architecture.detail)
        renames = [(part.format(donor.spec.task), part.format(task)) for part in shared]
        theirs |= {renamed(name, renames): tensor for name, tensor in theirs.items()}
    if donor.spec.architecture.readout != model.spec.architecture.readout:
        theirs = {k: v for k, v in theirs.items() if not any(map(k.count, _READOUT_WIDE))}
    for name, ours in model.state_dict().items():
        if name not in theirs:
            continue
        if model.spec.classes and f".{task}." in name and any(map(name.count, _CLASS_LAYERS)):
            rows = dict(
                zip(donor.spec.classes, theirs[name].chunk(len(donor.spec.classes)), strict=True)
            )
            for label, own in zip(
                model.spec.classes, ours.chunk(len(model.spec.classes)), strict=True
            ):
                own.copy_(rows.get(label, own))
        elif ours.shape == theirs[name].shape:
            ours.copy_(theirs[name])
    if model.spec.uses_frames and not donor.spec.uses_frames:
        for name in _IMAGE_OUTPUTS:
            for parameter in model.get_submodule(f"backbone.image_write.{name}").parameters():
                parameter.zero_()


def _create_tracker(settings: ModelSettings, source: str) -> ceutrack.CEUTrack:
    if not settings.start_from:
        sizes = ceutrack.VARIANTS[settings.variant]
        return ceutrack.CEUTrack(
            ceutrack.TrackerSpec(sizes, source, score_threshold=_SCORE_THRESHOLD)
        )
    donor = load_tracker(settings.start_from)
    donor.spec = replace(donor.spec, trained_on=_history(donor.spec.trained_on, source))
    return donor


def _history(before: str, source: str) -> str:
    return before if source in before else f"{before}, then {source}"
