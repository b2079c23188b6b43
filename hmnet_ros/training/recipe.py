"""A recipe holds all the settings that decide a training run's result."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any, get_type_hints

from hmnet_ros.common.settings import Declaration, Settings
from hmnet_ros.errors import SettingError
from hmnet_ros.training.settings import (
    ClipSettings,
    DataSettings,
    FreezeSettings,
    LossSettings,
    ModelSettings,
    OptimisationSettings,
    SceneSettings,
)

if TYPE_CHECKING:
    from hmnet_ros.training.tasks import TrainingTask


@dataclass(frozen=True)
class Recipe:
    """The defaults train a narrow detector on generated scenes.

    Options, YAML files and checkpoints name the settings without their groups: see :meth:`of`.
    """

    model: ModelSettings = field(default_factory=ModelSettings)
    freeze: FreezeSettings = field(default_factory=FreezeSettings)
    data: DataSettings = field(default_factory=DataSettings)
    clips: ClipSettings = field(default_factory=ClipSettings)
    scenes: SceneSettings = field(default_factory=SceneSettings)
    loss: LossSettings = field(default_factory=LossSettings)
    optimisation: OptimisationSettings = field(default_factory=OptimisationSettings)

    def __post_init__(self) -> None:
        task, name = self.task, self.model.task
        if self.model.variant not in task.variants:
            raise SettingError(f"for {name}, variant must be one of {', '.join(task.variants)}")
        if self.data.validation and not task.hmnet:
            raise SettingError(
                "only an HMNet is validated during training: score a tracker with `hmnet eval`"
            )
        if self.freeze.stills and not task.hmnet:
            raise SettingError("stills applies only to an HMNet, not to a tracker")
        if self.freeze.stills and self.freeze.freeze_detail:
            raise SettingError("stills trains only what freeze_detail freezes: give one of them")
        if self.freeze.keep_heads and not (task.hmnet and self.model.start_from):
            raise SettingError("keep_heads needs an HMNet as start_from, such as nano")

    @classmethod
    def groups(cls) -> dict[str, type[Settings]]:
        return get_type_hints(cls)

    @classmethod
    def declarations(cls) -> dict[str, Declaration]:
        return {k: v for group in cls.groups().values() for k, v in group.declarations().items()}

    @classmethod
    def of(cls, **settings: Any) -> Recipe:
        """From settings by their own names, as in ``Recipe.of(task="depth", batch=8)``."""
        if unknown := settings.keys() - cls.declarations().keys():
            raise SettingError(f"training has no setting called {', '.join(sorted(unknown))}")
        groups: dict[str, Any] = {
            name: group(**{k: v for k, v in settings.items() if k in group.declarations()})
            for name, group in cls.groups().items()
        }
        return cls(**groups)

    def settings(self) -> dict[str, Any]:
        """The inverse of :meth:`of`."""
        return {name: value for group in asdict(self).values() for name, value in group.items()}

    def replace(self, **changes: Any) -> Recipe:
        return self.of(**self.settings() | changes)

    @property
    def task(self) -> TrainingTask:
        from hmnet_ros.training.tasks import TRAINING_TASKS  # --help must not wait for torch

        return TRAINING_TASKS[self.model.task]

    def full_size_share_at(self, iteration: int) -> float:
        return 2 * self.data.full_size_share * iteration / self.optimisation.iterations
