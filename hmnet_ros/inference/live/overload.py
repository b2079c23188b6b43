"""What a live stream gives up, and when, if its model falls behind."""

from __future__ import annotations

from dataclasses import dataclass

from hmnet_ros.events import SECOND, STEP_NS
from hmnet_ros.inference import AnyEngine

# How long the next message may have waited before each remedy sets in. The first two stay on
# until no message waits, or the backlog would settle at their threshold.
_SKIP_OUTPUTS_S = 0.04
_WIDEN_WINDOWS_S = 0.06
_DROP_EVENTS_S = 0.09
_STOP_DROPPING_S = 0.05
_START_GRACE_S = 0.025
"""For a model that is fast enough, the first two wait this much longer until the backlog of the
warm-up has gone. A stream often starts with a burst: ``ros2 bag play`` sends 100 ms at once."""
_SKIP_DECODING_S = 0.4
"""For the message itself. In a flood, even decoding takes longer than the events last."""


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
    """First it runs the head less often, then it widens the windows, and then it drops events."""

    def __init__(self, policy: Policy, wanted_rate: float | None) -> None:
        self.adopt(policy, wanted_rate)
        self.step_cost_s = 0.0
        """A running mean."""
        self._worst_s, self._grace_s, self._catching_up = 0.0, 0.0, False

    def adopt(self, policy: Policy, wanted_rate: float | None) -> None:
        """``wanted_rate`` is the engine's output rate while it keeps up."""
        self.policy, self._wanted_rate = policy, wanted_rate

    def note_step(self, cost_s: float, steps_so_far: int) -> None:
        self.step_cost_s += (cost_s - self.step_cost_s) / min(steps_so_far, 20)

    def is_stale(self, age_s: float) -> bool:
        """Whether a packet of events of this age is not even worth decoding."""
        return self.policy.drops and age_s > _SKIP_DECODING_S

    def slows(self, engine: AnyEngine) -> bool:
        return engine.settings.output_rate != self._wanted_rate

    def keep_up(self, engine: AnyEngine, behind_s: float) -> bool:
        """Apply the remedies that this backlog calls for. False if that dropped the events."""
        if not self.policy.drops:
            return True
        floor = min(self.policy.floor_rate, self._wanted_rate or SECOND / STEP_NS)
        starting = engine.warming_up and self.step_cost_s < STEP_NS / SECOND
        self._grace_s = min(behind_s, _START_GRACE_S if starting else self._grace_s)
        self._worst_s = max(self._worst_s, behind_s - self._grace_s) if behind_s else 0.0
        rate = floor if self._worst_s > _SKIP_OUTPUTS_S else self._wanted_rate
        if rate != engine.settings.output_rate:
            engine.configure(output_rate=rate)
        engine.widen_windows(self._worst_s > _WIDEN_WINDOWS_S)
        too_late_s = max(_DROP_EVENTS_S - self.step_cost_s, _WIDEN_WINDOWS_S)
        self._catching_up = behind_s > (_STOP_DROPPING_S if self._catching_up else too_late_s)
        if self._catching_up:
            engine.discard()
        return not self._catching_up
