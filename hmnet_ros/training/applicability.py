"""Which settings apply to which kind of run. One that would be ignored is refused."""

from __future__ import annotations

import logging
from collections.abc import Collection

from hmnet_ros.datasets import Dataset, PictureDataset
from hmnet_ros.errors import SettingError
from hmnet_ros.models.hmnet import HMNet
from hmnet_ros.models.weights import Model
from hmnet_ros.training.recipe import Recipe
from hmnet_ros.training.settings import ClipSettings
from hmnet_ros.training.tasks import TRAINING_TASKS

_log = logging.getLogger(__name__)


def check_settings_apply(
    recipe: Recipe,
    model: Model,
    dataset: Dataset | PictureDataset | None,
    validation: Dataset | PictureDataset | None,
    preset: Collection[str] = (),
) -> None:
    """Raises :class:`SettingError` for each setting that this run would ignore.

    A setting at its default passes, as that is how an option cancels a line of a config. Those in
    ``preset`` come from a bundled config and not from the user, so they only cause a warning.
    """
    values, defaults = recipe.settings(), Recipe().settings()
    reasons = {
        name: f"{name}={values[name]} applies only {condition}"
        for names, holds, condition in _conditions(recipe, model, dataset, validation)
        for name in names
        if not holds and values[name] != defaults[name]
    }
    if refused := [reason for name, reason in reasons.items() if name not in preset]:
        remedy = "Leave it out" if len(refused) == 1 else "Leave them out"
        raise SettingError(f"{'; '.join(refused)}. {remedy} of this run")
    if reasons:
        _log.warning("this run ignores part of its config: %s", "; ".join(reasons.values()))


def _conditions(
    recipe: Recipe,
    model: Model,
    dataset: Dataset | PictureDataset | None,
    validation: Dataset | PictureDataset | None,
) -> list[tuple[Collection[str], bool, str]]:
    """Rows of settings, whether they apply to this run, and where they do apply, in words."""
    data, fresh = recipe.data, not recipe.model.start_from
    variant = recipe.task.variants[recipe.model.variant]
    arch = model.spec.architecture if isinstance(model, HMNet) else None
    hmnet, mobile = arch is not None, bool(arch and arch.pyramid)
    is_variant = arch.channels == variant.channels if arch else model.spec.architecture == variant
    recordings = isinstance(dataset, Dataset)
    pictures = any(isinstance(each, PictureDataset) for each in (dataset, validation))
    generates = not data.dataset or (hmnet and data.generated_share > 0)
    synthetic = generates or not recordings
    detail_alone = recipe.freeze.stills and not mobile
    encoder_alone = recipe.freeze.stills and mobile
    decoder = bool(arch and arch.decoder)
    with_scenes = "to generated scenes, so without a dataset or with generated_share"
    return [
        (["variant"], fresh or is_variant, "without start_from, which sets the architecture"),
        (["pretrained"], fresh and mobile, "to --variant mobile without start_from"),
        (["freeze_encoder"], mobile, "to the mobile variant, such as det-nano"),
        (
            ["freeze_detail"],
            bool(arch and (arch.detail or arch.pyramid)),
            "to a model with frame detail or of the mobile variant, such as nano",
        ),
        (["classes"], pictures, "to a dataset of labelled pictures"),
        (["validate_every"], validation is not None, "with a validation dataset"),
        (["generated_share"], dataset is not None, "to an HMNet with a dataset"),
        (["share_without_frames"], not detail_alone, "where the model is given events"),
        (["class_balance"], decoder or not encoder_alone, "where a segmentation head is trained"),
        (["sky_weight"], not decoder, "to a model without the mobile variant's depth decoder"),
        (["replays", "full_size_share"], synthetic, f"to pictures and {with_scenes}"),
        (["imagery", "rig", "furniture", "queue_share"], generates, with_scenes),
        (["lens"], generates or hmnet, with_scenes),
        (ClipSettings.declarations(), recordings, "to an HMNet with a dataset of event recordings"),
        (
            ["readout", "add_frames", "share_without_frames", "full_size_share"],
            hmnet,
            "to an HMNet, not to a tracker",
        ),
        *(
            ([setting], setting in recipe.task.own_settings, f"to --task {name}")
            for name, task in TRAINING_TASKS.items()
            for setting in task.own_settings
        ),
    ]
