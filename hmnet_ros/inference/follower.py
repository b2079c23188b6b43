"""Runs a :class:`Tracker` on a stream. The tracking node and ``hmnet run --box`` drive this."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hmnet_ros.events import Events, Frame
from hmnet_ros.events.counters import Counters
from hmnet_ros.events.synchronizer import FrameEventSynchronizer, Pair
from hmnet_ros.geometry.boxes import check_box
from hmnet_ros.inference.engine import Deliver, Engine, ignore
from hmnet_ros.inference.rate_limiter import RateLimiter
from hmnet_ros.inference.tracker import Track, Tracker
from hmnet_ros.models.ceutrack import TrackerSpec

_FRAMES_KEPT = 16


class _Aim(NamedTuple):
    box: ArrayLike
    t_ns: int | None
    detection_id: str
    class_name: str


class Follower(Engine[Track, TrackerSpec]):
    """Takes a stream as :class:`Perceiver` does, and gives a :class:`Track` for each frame.

    A jump in time loses the target. If the very frame on which it was chosen comes again, as in a
    bag loop, it is started anew.
    """

    def __init__(self, tracker: Tracker, counters: Counters | None = None) -> None:
        super().__init__({tracker.spec.task: tracker.spec})
        self._tracker, self.counters = tracker, counters or Counters()
        self.sensor, self.device, self.spent_ns = tracker.sensor, tracker.device, tracker.spent_ns
        self.configure(score_threshold=tracker.score_threshold)
        self.reset()

    @property
    def last_id(self) -> int:
        return self._tracker.last_id

    def configure(self, **changes: Any) -> None:
        super().configure(**changes)
        self._tracker.set_threshold(self.score_threshold)

    def reset(self, *, last_id: int = 0) -> None:
        """Forget the stream and its target, even one that has not been started yet."""
        self._tracker.reset(last_id=max(last_id, self.last_id))
        self._aim: _Aim | None = None
        self._synchronizer, self._rate_limiter = (
            FrameEventSynchronizer(self.counters),
            RateLimiter(),
        )
        self._recent: deque[Pair] = deque(maxlen=_FRAMES_KEPT)
        self._chosen: tuple[Frame, _Aim] | None = None
        self._following = False
        self._reset_noise_filter()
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

    def flush(self) -> list[Track]:
        pairs = iter(partial(self._synchronizer.pop, at_end=True), None)
        return [track for pair in pairs for track in self._step(pair)]

    def submit(self, item: Events | Frame) -> None:
        copy = Frame(item.t_ns, item.pixels.copy()) if isinstance(item, Frame) else item.copy()
        self._synchronizer.add(copy)

    def steps(self, deliver: Deliver[Track] = ignore) -> Iterator[list[Track]]:
        for tracks in map(self._step, iter(self._synchronizer.pop, None)):
            for track in tracks:
                deliver(track)
            yield tracks

    def widen_windows(self, wide: bool) -> None:
        """The frames set the windows, so this remedy for overload does nothing."""

    def discard(self) -> None:
        """Pass over the frames that wait."""
        for pair in iter(self._synchronizer.pop, None):
            self._note(pair)
            self.counters.skipped_outputs += 1

    def _note(self, pair: Pair) -> None:
        if pair.after_jump:
            self._recent.clear()
            self._following, self._rate_limiter = False, RateLimiter()
            if self._aim and self._aim.t_ns is not None:
                self._aim = None
        replayed = not (self._following or self._aim) and self._chosen
        if replayed and np.array_equal(replayed[0].pixels, pair.frame.pixels):
            self._aim = replayed[1]._replace(t_ns=pair.frame.t_ns)
        self._recent.append(pair)

    def _step(self, pair: Pair) -> list[Track]:
        if pair.after_jump:
            self._reset_noise_filter()
        pair = pair._replace(events=self._denoised(pair.events))
        self._note(pair)
        self.counters.steps += 1
        t_ns, settings = pair.frame.t_ns, self.settings
        due = self._rate_limiter.is_due(t_ns, settings.output_rate, settings.output_phase_ns)
        if not (due and self._wants_output(Track.task, t_ns)):
            return []
        if self._aim and (self._aim.t_ns or t_ns) <= t_ns:
            self.latest, self._aim = self._start(self._aim), None
        elif self._following:
            failures = self._tracker.non_finite_outputs
            self.latest = self._tracker.update(pair.frame, pair.events)
            self.counters.non_finite_outputs += self._tracker.non_finite_outputs - failures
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
        return [self.latest]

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
