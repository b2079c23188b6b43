"""Runs a :class:`Tracker` on a stream. The tracking node and ``hmnet run --box`` drive this."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from torch import nn

from hmnet_ros.boxes import check_box
from hmnet_ros.events import Events, Frame
from hmnet_ros.events.counters import Counters
from hmnet_ros.events.noise import NoiseFilter
from hmnet_ros.inference.pacing import Pacer
from hmnet_ros.inference.pairing import Pair, Pairing
from hmnet_ros.inference.tracker import Track, Tracker

_FRAMES_KEPT = 16


class _Aim(NamedTuple):
    box: ArrayLike
    t_ns: int | None
    detection_id: str
    class_name: str


class Follower:
    """Takes a stream as :class:`Perceiver` does, and gives a :class:`Track` for each frame.

    A jump in time loses the target. If the very frame on which it was chosen comes again, as in a
    bag loop, it is started anew.
    """

    warming_up = False

    def __init__(self, tracker: Tracker, counters: Counters | None = None) -> None:
        self._tracker, self.counters = tracker, counters or Counters()
        self.spec, self.sensor, self.device = tracker.spec, tracker.sensor, tracker.device
        self.output_rate: float | None = None
        self.output_phase_ns: int | None = None
        self.noise_filter: NoiseFilter | None = None
        self.reset()

    @property
    def score_threshold(self) -> float:
        return self._tracker.score_threshold

    @score_threshold.setter
    def score_threshold(self, value: float) -> None:
        self._tracker.score_threshold = value

    @property
    def last_id(self) -> int:
        """The next target gets the number after this one."""
        return self._tracker.last_id

    @last_id.setter
    def last_id(self, value: int) -> None:
        self._tracker.last_id = value

    def stages(self) -> dict[str, list[nn.Module]]:
        """As :meth:`Perceiver.stages`."""
        return {"network": [self._tracker.network]}

    def reset(self) -> None:
        """Forget the stream and its target, even one that has not been started yet."""
        self._aim: _Aim | None = None
        self._pairing, self._pacer = Pairing(self.counters), Pacer()
        self._recent: deque[Pair] = deque(maxlen=_FRAMES_KEPT)
        self._chosen: tuple[Frame, _Aim] | None = None
        self._following = False
        if self.noise_filter:
            self.noise_filter.reset()
        self.latest = Track(0, np.zeros(4), 0.0, "waiting", 0)

    def aim(
        self, box: ArrayLike, t_ns: int | None = None, detection_id: str = "", class_name: str = ""
    ) -> None:
        """Choose the target, by its box at this time, or in the latest frame.

        If the box is a detection's, give its id and class, and each result will carry them.

        Raises:
            SettingError: If the box is empty or off the sensor. An earlier target then stays.
        """
        self._aim = _Aim(check_box(box, self.sensor), t_ns, detection_id, class_name)

    def feed(self, item: Events | Frame) -> list[Track]:
        """Take the next item of the stream, and return a result for each frame that it closed."""
        self.submit(item)
        return [track for track in self.steps() if track is not None]

    def flush(self) -> list[Track]:
        """The results of the frames that still wait for events, as at the end of a recording."""
        pairs = iter(partial(self._pairing.pop, at_end=True), None)
        return [track for track in map(self._step, pairs) if track is not None]

    def submit(self, item: Events | Frame) -> None:
        copy = Frame(item.t_ns, item.pixels.copy()) if isinstance(item, Frame) else item.copy()
        self._pairing.add(copy)

    def steps(self) -> Iterator[Track | None]:
        return map(self._step, iter(self._pairing.pop, None))

    def widen_windows(self, wide: bool) -> None:
        """The frames set the windows, so this remedy for overload does nothing."""

    def discard(self) -> None:
        """Pass over the frames that wait."""
        for pair in iter(self._pairing.pop, None):
            self._note(pair)
            self.counters.skipped_outputs += 1

    def _cleaned(self, pair: Pair) -> Pair:
        if not self.noise_filter:
            return pair
        if pair.after_jump:
            self.noise_filter.reset()
        events = self.noise_filter(pair.events)
        self.counters.filtered_events += len(pair.events) - len(events)
        return pair._replace(events=events)

    def _note(self, pair: Pair) -> None:
        if pair.after_jump:
            self._recent.clear()
            self._following, self._pacer = False, Pacer()
            if self._aim and self._aim.t_ns is not None:
                self._aim = None
        replayed = not (self._following or self._aim) and self._chosen
        if replayed and np.array_equal(replayed[0].pixels, pair.frame.pixels):
            self._aim = replayed[1]._replace(t_ns=pair.frame.t_ns)
        self._recent.append(pair)

    def _step(self, pair: Pair) -> Track | None:
        pair = self._cleaned(pair)
        self._note(pair)
        self.counters.steps += 1
        t_ns = pair.frame.t_ns
        if not self._pacer.is_due(t_ns, self.output_rate, self.output_phase_ns):
            return None
        if self._aim and (self._aim.t_ns or t_ns) <= t_ns:
            self.latest, self._aim = self._start(self._aim), None
        elif self._following:
            self.latest = self._tracker.update(pair.frame, pair.events)
            self.counters.non_finite_outputs += self._tracker.non_finite_outputs
            self._tracker.non_finite_outputs = 0
        elif self._chosen:
            self.latest = replace(self.latest, t_ns=t_ns, score=0.0, state="lost")
        else:
            self.latest = replace(self.latest, t_ns=t_ns)
        if self._chosen:
            _, aim = self._chosen
            self.latest = replace(
                self.latest, detection_id=aim.detection_id, class_name=aim.class_name
            )
        self.counters.frames_used += self._following
        self.counters.outputs += 1
        return self.latest

    def _start(self, aim: _Aim) -> Track:
        """Start on the frame that the box belongs to, and catch up with the newest."""
        recent = list(self._recent)
        t_ns = recent[-2:][0].frame.t_ns if aim.t_ns is None else aim.t_ns
        first, *later = recent[int(np.argmin([abs(p.frame.t_ns - t_ns) for p in recent])) :]
        track = self._tracker.start(first.frame, first.events, aim.box)
        self._chosen, self._following = (first.frame, aim), True
        for pair in later:
            track = self._tracker.update(pair.frame, pair.events)
        return track
