"""The interface of whatever turns a camera's stream into results."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

from hmnet_ros.errors import SettingError
from hmnet_ros.events import Events, Frame
from hmnet_ros.events.counters import Counters
from hmnet_ros.events.noise import NoiseFilter
from hmnet_ros.models.ceutrack import TrackerSpec
from hmnet_ros.models.hmnet import ModelSpec

ResultT = TypeVar("ResultT", covariant=True)
SpecT = TypeVar("SpecT", bound=ModelSpec | TrackerSpec, covariant=True)


Deliver = Callable[[ResultT], object]


def ignore(result: object) -> None:
    """For a caller that takes a step's results all at once."""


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
    focal_px: float | None = None
    """The camera's focal length in its own pixels, for depth in metres. None is unknown."""

    def __post_init__(self) -> None:
        check_threshold(self.score_threshold)
        if self.output_rate is not None and not self.output_rate > 0:
            raise SettingError(f"output_rate must be above 0, not {self.output_rate}")
        if self.focal_px is not None and not 0 < self.focal_px < math.inf:
            raise SettingError(f"focal_px must be a number above 0, not {self.focal_px}")


_OF_THE_CAMERA = ("noise_filter", "focal_px")
"""The settings that all heads share."""


class Engine(ABC, Generic[ResultT, SpecT]):
    """Runs one model on one camera's stream. Nodes and commands know a model only by this class.

    :meth:`feed` is :meth:`submit` followed by :meth:`steps`. A live stream calls the two apart, so
    that it can check between steps whether it is falling behind.
    """

    sensor: tuple[int, int]
    device: str
    counters: Counters

    def __init__(self, specs: Mapping[str, SpecT]) -> None:
        self.specs: Mapping[str, SpecT] = specs
        """What describes each head, by its task."""
        self.spec = next(iter(specs.values()))
        """That of the first head."""
        self.active_tasks = tuple(specs)
        self._settings = dict.fromkeys(specs, EngineSettings())

    @property
    def settings(self) -> EngineSettings:
        """Those of the first head."""
        return self._settings[self.spec.task]

    def settings_of(self, task: str) -> EngineSettings:
        return self._settings[task]

    @property
    def score_threshold(self) -> float:
        """That of the first head."""
        return self.threshold_of(self.spec.task)

    def threshold_of(self, task: str) -> float:
        threshold = self._settings[task].score_threshold
        return self.specs[task].score_threshold if threshold is None else threshold

    @property
    def needs_focal_length(self) -> bool:
        """Whether a head withholds its metres until ``focal_px`` is set."""
        return False

    @property
    def warming_up(self) -> bool:
        """Whether the model has yet to take the steps that come before its first result."""
        return False

    @property
    @abstractmethod
    def last_id(self) -> int:
        """The next new object or target gets the id after this one."""

    def configure(self, *, task: str | None = None, **changes: Any) -> None:
        """Change fields of :class:`EngineSettings` from the next step on, for one head or for all.

        The noise filter and the focal length belong to the camera, and always change for all.

        Raises:
            SettingError: If a value is out of range. Nothing has then changed.
        """
        chosen = self.specs if task is None else self._known([task])
        shared = {name: changes[name] for name in _OF_THE_CAMERA if name in changes}
        self._settings = {
            name: replace(settings, **(changes if name in chosen else shared))
            for name, settings in self._settings.items()
        }

    def set_tasks(self, active: Iterable[str]) -> None:
        """Pause the other heads. The memories go on, so a head resumes without a warm-up."""
        self.active_tasks = self._known(active)

    def feed(self, item: Events | Frame) -> list[ResultT]:
        """Take the next item of the stream, and return the results of the steps that it closed."""
        self.submit(item)
        return [result for results in self.steps() for result in results]

    @abstractmethod
    def submit(self, item: Events | Frame) -> None:
        """Take a copy of the next item, without running the model."""

    @abstractmethod
    def steps(self, deliver: Deliver[ResultT] = ignore) -> Iterator[list[ResultT]]:
        """Run the steps whose input is complete, one by one, and yield the results of each.

        ``deliver`` also gets each result as soon as it is made, so none waits for another head.
        """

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

    def _known(self, tasks: Iterable[str]) -> tuple[str, ...]:
        wanted = set(tasks)
        if unknown := wanted - self.specs.keys():
            raise SettingError(f"task must be one of {', '.join(self.specs)}, not {min(unknown)!r}")
        return tuple(task for task in self.specs if task in wanted)

    def _denoised(self, events: Events) -> Events:
        if self.settings.noise_filter is None:
            return events
        kept = self.settings.noise_filter(events)
        self.counters.filtered_events += len(events) - len(kept)
        return kept

    def _reset_noise_filter(self) -> None:
        if self.settings.noise_filter is not None:
            self.settings.noise_filter.reset()

    def _wants_output(self, task: str, t_ns: int) -> bool:
        if task not in self.active_tasks:
            return False
        wanted = self._settings[task].output_filter
        return wanted is None or wanted(t_ns)
