"""What a live stream gives up, and when, if its model falls behind."""

from __future__ import annotations

from dataclasses import dataclass

from hmnet_ros.events import SECOND, STEP_NS
from hmnet_ros.inference import AnyEngine

# How long the next message may have waited before each remedy sets in. The first two stay on
# until no message waits, or the backlog would settle at their threshold.
_SKIP_OUTPUTS_S, _WIDEN_WINDOWS_S = 0.04, 0.06
_WITH_HEADROOM_S = 0.065, 0.075
"""The same two for a model that is faster than the stream. It works off a burst of messages, or
the time that another process took from it, without any remedy."""
_DROP_EVENTS_S = 0.09
_STOP_DROPPING_S = 0.05
_SKIP_DECODING_S = 0.4
"""For the message itself. In a flood, even decoding takes longer than the events last."""
_HEADROOM_STEPS = 100
"""The headroom is judged over about so many steps, so that one held-up step does not hide it."""


@dataclass(frozen=True)
class Policy:
    drops: bool = True
    """False keeps every message, up to ``cap_bytes``."""
    cap_bytes: int = 512 << 20
    floor_rate: float = 20.0
    """The fewest results per second under overload."""
    phase_ns: int | None = None
    """If set, results are stamped near this host time plus whole periods of their rate."""


class OverloadController:
    """First it runs the heads less often, then it widens the windows, and then it drops events."""

    def __init__(self, policy: Policy, engine: AnyEngine) -> None:
        self.adopt(policy, engine)
        self.step_cost_s = 0.0
        """A running mean."""
        self._full_cost_s, self._full_steps = 0.0, 0
        self._skipping = self._widening = self._catching_up = False

    def adopt(self, policy: Policy, engine: AnyEngine) -> None:
        """Take the engine's present output rates as those to hold while it keeps up."""
        self.policy = policy
        self._wanted_rates = {task: engine.settings_of(task).output_rate for task in engine.specs}

    def note_step(self, cost_s: float, steps_so_far: int) -> None:
        self.step_cost_s += (cost_s - self.step_cost_s) / min(steps_so_far, 20)
        if not self._skipping:  # a step under a remedy says nothing of the headroom
            self._full_steps = min(self._full_steps + 1, _HEADROOM_STEPS)
            self._full_cost_s += (cost_s - self._full_cost_s) / self._full_steps

    def is_stale(self, age_s: float) -> bool:
        """Whether a packet of events of this age is not even worth decoding."""
        return self.policy.drops and age_s > _SKIP_DECODING_S

    def slows(self, task: str) -> bool:
        """Whether this head now runs below its wanted rate."""
        wanted = self._wanted_rates[task] or SECOND / STEP_NS
        return self._skipping and self.policy.floor_rate < wanted

    def keep_up(self, engine: AnyEngine, behind_s: float) -> bool:
        """Apply the remedies that this backlog calls for. False if that dropped the events."""
        if not self.policy.drops:
            return True
        has_headroom = self._full_cost_s < STEP_NS / SECOND
        skip_s, widen_s = _WITH_HEADROOM_S if has_headroom else (_SKIP_OUTPUTS_S, _WIDEN_WINDOWS_S)
        self._skipping = behind_s > (0 if self._skipping else skip_s)
        self._widening = behind_s > (0 if self._widening else widen_s)
        for task, wanted in self._wanted_rates.items():
            rate = self.policy.floor_rate if self.slows(task) else wanted
            if rate != engine.settings_of(task).output_rate:
                engine.configure(task=task, output_rate=rate)
        engine.widen_windows(self._widening)
        too_late_s = max(_DROP_EVENTS_S - self.step_cost_s, widen_s)
        self._catching_up = behind_s > (_STOP_DROPPING_S if self._catching_up else too_late_s)
        if self._catching_up:
            engine.discard()
        return not self._catching_up
