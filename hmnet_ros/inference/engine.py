"""The interface of whatever turns a camera's stream into results."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

import torch
from torch import nn

from hmnet_ros.errors import SettingError
from hmnet_ros.events import Events, Frame
from hmnet_ros.events.counters import Counters
from hmnet_ros.events.noise import NoiseFilter
from hmnet_ros.models.ceutrack import TrackerSpec
from hmnet_ros.models.hmnet import ModelSpec

ResultT = TypeVar("ResultT", covariant=True)


def check_threshold(score_threshold: float | None) -> None:
    if score_threshold is not None and not 0 <= score_threshold <= 1:
        raise SettingError(f"score_threshold must be from 0 to 1, not {score_threshold}")


@dataclass(frozen=True)
class EngineSettings:
    """What may change while an engine runs."""

    score_threshold: float | None = None
    """The lowest score of a box or a target. None is the model's own."""
    output_rate: float | None = None
    """Results per second of event time. None is one for every step."""
    output_phase_ns: int | None = None
    """If set, results are those nearest to this event time plus whole periods of the rate."""
    output_filter: Callable[[int], bool] | None = None
    """If set, it says for each step's time whether a result is wanted there at all."""
    noise_filter: NoiseFilter | None = None
    """Cleans the events before the model sees them."""

    def __post_init__(self) -> None:
        check_threshold(self.score_threshold)
        if self.output_rate is not None and not self.output_rate > 0:
            raise SettingError(f"output_rate must be above 0, not {self.output_rate}")


class Engine(ABC, Generic[ResultT]):
    """Runs one model on one camera's stream. Nodes and commands know a model only by this class.

    :meth:`feed` is :meth:`submit` followed by :meth:`steps`. A live stream calls the two apart, so
    that it can check between steps whether it is falling behind.
    """

    spec: ModelSpec | TrackerSpec
    network: nn.Module
    sensor: tuple[int, int]
    device: torch.device
    counters: Counters
    _settings = EngineSettings()

    @property
    def settings(self) -> EngineSettings:
        return self._settings

    @property
    def score_threshold(self) -> float:
        threshold = self._settings.score_threshold
        return self.spec.score_threshold if threshold is None else threshold

    @property
    def warming_up(self) -> bool:
        """Whether the model has yet to take the steps that come before its first result."""
        return False

    @property
    @abstractmethod
    def last_id(self) -> int:
        """The next new object or target gets the id after this one."""

    def configure(self, **changes: Any) -> None:
        """Change fields of :class:`EngineSettings`, from the next step on.

        Raises:
            SettingError: If a value is out of range. Nothing has then changed.
        """
        self._settings = replace(self._settings, **changes)

    def feed(self, item: Events | Frame) -> list[ResultT]:
        """Take the next item of the stream, and return a result for each step that it closed."""
        self.submit(item)
        return [result for result in self.steps() if result is not None]

    @abstractmethod
    def submit(self, item: Events | Frame) -> None:
        """Take a copy of the next item, without running the model."""

    @abstractmethod
    def steps(self) -> Iterator[ResultT | None]:
        """Run the steps whose input is complete, one by one. None is a step without a result."""

    @abstractmethod
    def flush(self) -> list[ResultT]:
        """Run the steps that still wait for input, as at the end of a recording."""

    @abstractmethod
    def reset(self, *, last_id: int = 0) -> None:
        """Forget the stream. New ids start after ``last_id``."""

    @abstractmethod
    def widen_windows(self, wide: bool) -> None:
        """A remedy for overload: take steps of twice the usual length, or stop doing so."""

    @abstractmethod
    def discard(self) -> None:
        """The last remedy for overload: drop the input that waits, without a reset."""

    def _denoised(self, events: Events) -> Events:
        if self._settings.noise_filter is None:
            return events
        kept = self._settings.noise_filter(events)
        self.counters.filtered_events += len(events) - len(kept)
        return kept

    def _reset_noise_filter(self) -> None:
        if self._settings.noise_filter is not None:
            self._settings.noise_filter.reset()

    def _wants_output(self, t_ns: int) -> bool:
        return self._settings.output_filter is None or self._settings.output_filter(t_ns)
