"""The multi-rate schedule, as a table that training, inference and exported models all follow."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from hmnet_ros.models.hmnet.architecture import Architecture

PERIODS = (1, 3, 9)
"""Steps in a cycle of z1, z2 and z3."""
CYCLE = PERIODS[-1]
Z3_DELAY_STEPS = 4
"""A frame arrives about 10 ms after the events of its time, so z3 waits 20 ms for it."""
WARM_UP_STEPS = 21
"""The published models were never trained to give an output before this step."""
DETAIL_PHASE = 6
"""Frame detail goes stale faster than z3, so it shows as soon as the latest write can be done."""
SNAPSHOT_PHASE = 2
"""A MobileNet has 30 ms for a snapshot, twice what a slow core needs."""

COPY, DROP, EVENT_WRITE = "copy", "drop", "event_write"
ENCODER_LANE = 3
_FEATURES = ("pyramid", "stem", "fine", "middle", "coarse")
_EVERY_STEP = tuple(range(CYCLE))


class Call(NamedTuple):
    """One operator's turn. It is skipped while one of its inputs is absent."""

    operator: str
    """A module of the backbone or a head, ``COPY``, or ``DROP``, which makes its inputs absent."""
    inputs: tuple[str, ...]
    outputs: tuple[str, ...] = ()
    phases: tuple[int, ...] = _EVERY_STEP
    """The steps of z3's cycle in which it runs."""
    lane: int = 0
    """0 for what a step waits for. The work of z2 (1), z3 (2) and a MobileNet (3) has slack."""
    first_step: int = 0
    task: str | None = None
    """Set if only this task's head needs the outputs."""


Operate = Callable[[Call, list[Any]], Sequence[Any]]
"""Gives the outputs of a call for the values of its inputs."""


def schedule(arch: Architecture, details: Collection[str], z3_delay: int) -> list[Call]:
    """The calls of a step, in their order.

    What one level sees of another dates from the step before, so the coarsest goes first.

    Args:
        arch: The model's.
        details: The tasks whose heads read a frame's detail or a snapshot.
        z3_delay: As in :class:`State`.
    """
    calls = [*_frame_calls(arch, details, (1 + z3_delay,))] if arch.image_channels else []
    for level in reversed(range(1, arch.levels)):
        calls += _level_calls(level, level < arch.levels - 1, z3_delay if level == 2 else 0)
    if arch.levels > 1:
        calls.append(Call("memories.0.down_write", ("z1", "message1"), ("z1",), (1, 4, 7)))
    return [
        *calls,
        Call(EVENT_WRITE, ("z1", "events"), ("z1",)),
        Call("memories.0.update", ("z1",), ("z1",)),
        Call(DROP, ("events", "pixels", "surface", *_FEATURES[:-1])),
    ]


def head_calls(arch: Architecture, details: Collection[str], task: str) -> list[Call]:
    """The calls that give a task's raw output. They may follow any step from step 11 on."""
    inputs = [f"readout{level + 1}" for level in range(arch.levels)]
    inputs += [f"detail_{task}"] if task in details else []
    inputs += ["source", "motion"] if arch.pyramid else []
    return [
        Call("memories.0.readout", ("z1",), ("readout1",)),
        Call(f"heads.{task}", tuple(inputs), (task,)),
    ]


def _level_calls(level: int, hears_above: bool, delay: int) -> Iterator[Call]:
    period, name = PERIODS[level], f"memories.{level}"
    z, below, seen = f"z{level + 1}", f"z{level}", f"z{level}_seen"
    readout, held = f"readout{level + 1}", f"held_readout{level + 1}"

    def call(operator: str, inputs: tuple[str, ...], output: str, phase: int) -> Call:
        return Call(operator, inputs, (output,), tuple(range(phase, CYCLE, period)), level)

    yield call(COPY, (held,), readout, 0)
    yield call(f"{name}.message", (z, below), f"message{level}", 0)._replace(first_step=2 * period)
    yield call(COPY, (below,), seen, 1)
    if hears_above:
        yield call(f"{name}.down_write", (z, f"message{level + 1}"), z, 1)._replace(phases=(1,))
    yield call(f"{name}.up_write", (z, seen), z, 1 + delay)
    yield call(f"{name}.update", (z,), z, period - 1 if delay else 1)
    yield call(f"{name}.readout", (z,), held, period - 1 if delay else 1)


def _frame_calls(arch: Architecture, tasks: Collection[str], taken: tuple[int]) -> Iterator[Call]:
    """z3 takes a MobileNet's coarsest map of the cycle before, and so never waits for it.

    A snapshot lasts until the next. A frame's detail lasts one cycle, so that nothing of a frame
    stays in view when frames stop.
    """
    yield Call("image_write", ("z3", "coarse" if arch.pyramid else "pixels"), ("z3",), taken, 2)
    if arch.pyramid:
        yield Call(DROP, ("coarse",), (), taken)
        yield Call("encoder", ("pixels", "surface"), _FEATURES, taken, ENCODER_LANE)
    for task in tasks:
        name, held, shown = f"details.{task}", (f"held_detail_{task}",), (f"detail_{task}",)
        yield Call(COPY, held, shown, (SNAPSHOT_PHASE if arch.pyramid else DETAIL_PHASE,))
        if arch.pyramid:
            yield Call(name, _FEATURES, held, taken, ENCODER_LANE, task=task)
        else:
            yield Call(COPY, ("no_detail",), held, taken)
            yield Call(name, ("pixels",), held, taken, 2, task=task)


@dataclass
class State:
    """All that a stream, or a batch of streams, remembers."""

    calls: Sequence[Call]
    tensors: dict[str, Any]
    """By their names in the calls. Steps replace them, and never change them."""
    table: Any
    """Keys and values of all event kinds. They change only with the weights."""
    z3_delay: int = 0
    """The steps by which z3's writes are put off: up to 7, or up to 4 with frame detail.

    With a delay, z3's update runs last in its cycle. No result changes, as z3's readout shows only
    in the next cycle, but the work spreads more evenly over the steps.
    """
    step: int = 0
    """The number of the next step."""
    spent_ns: Counter[str] = field(default_factory=Counter)
    """The calling thread's time in each operator, waits included. Copies share it."""

    @property
    def shows_snapshot(self) -> bool:
        """Whether the next step shows what a MobileNet made of the last snapshot."""
        return self.step % CYCLE == SNAPSHOT_PHASE

    @property
    def takes_image(self) -> bool:
        """Whether the next step writes a frame into z3."""
        return self.step % CYCLE == 1 + self.z3_delay

    def copy(self) -> State:
        return replace(self, tensors=dict(self.tensors))

    def detach(self) -> None:
        """Cut the gradients to the past, for truncated back-propagation."""
        live = [name for name, x in self.tensors.items() if getattr(x, "requires_grad", False)]
        self.tensors = {name: tensor.detach() for name, tensor in self.tensors.items()}
        # torch's channels-last group norm crashes in backward if its input needs no gradient.
        for name in live:
            self.tensors[name].requires_grad_()

    def advance(self, inputs: dict[str, Any], operate: Operate) -> None:
        """Take a step."""
        self.tensors.update(inputs)
        step, phase = self.step, self.step % CYCLE
        due = [call for call in self.calls if phase in call.phases and step >= call.first_step]
        self.run(due, operate)
        self.step += 1

    def run(self, calls: Iterable[Call], operate: Operate) -> None:
        tensors = self.tensors
        for call in calls:
            if call.operator == DROP:
                for name in call.inputs:
                    tensors.pop(name, None)
            elif all(map(tensors.__contains__, call.inputs)):
                values, started_ns = [tensors[name] for name in call.inputs], time.perf_counter_ns()
                outputs = values if call.operator == COPY else operate(call, values)
                tensors.update(zip(call.outputs, outputs, strict=True))
                self.spent_ns[call.operator] += time.perf_counter_ns() - started_ns
