"""Runs a model's graphs in ONNX Runtime by the schedule. None of it needs torch."""

from __future__ import annotations

import threading
from collections.abc import Callable, Container, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from hmnet_ros.common.tasks import TASKS
from hmnet_ros.inference.backends.network import Floats, check_agreement, maps_of, warm_up
from hmnet_ros.inference.backends.onnx_session import Sessions
from hmnet_ros.inference.backends.sparse_attention import attend
from hmnet_ros.models.ceutrack import TrackerSpec
from hmnet_ros.models.ceutrack.crops import noise_crops
from hmnet_ros.models.graphs.graph_set import (
    ATTENTION,
    ATTENTION_TABLE,
    EVENT_CAPACITY,
    MERGE,
    QUERY,
    SEARCH_INPUTS,
    START,
    TEMPLATE_INPUTS,
    Arrays,
    GraphSet,
)
from hmnet_ros.models.hmnet import Z3_DELAY_STEPS, ModelSpec, State
from hmnet_ros.models.hmnet.inputs.noise import REFERENCE_STEPS
from hmnet_ros.models.hmnet.inputs.stream import StepInput
from hmnet_ros.models.hmnet.schedule import (
    ENCODER_LANE,
    EVENT_WRITE,
    Call,
    head_calls,
    schedule,
)

_REMEDY = "export the model anew, or choose another device"


class _Job:
    """Work that is done once, by the first thread that gets to it or needs its outputs."""

    def __init__(self, work: Callable[[], Sequence[Any]]) -> None:
        self._work: Callable[[], Sequence[Any]] | None = work
        self._lock = threading.Lock()

    def outputs(self) -> Sequence[Any]:
        with self._lock:
            if self._work:
                self._outputs, self._work = self._work(), None
        return self._outputs


class _Later(NamedTuple):
    """Stands for an array. Whoever reads it waits for it, so no result depends on timing."""

    job: _Job
    position: int


def _ready(value: Any) -> Any:
    return value.job.outputs()[value.position] if isinstance(value, _Later) else value


class OnnxNetwork:
    """An HMNet with one native call for each operator.

    A wide model is bound by arithmetic, which is spread over all ``threads``. A narrow one's calls
    end before a second thread could wake, so other cores run z2, z3 and the encoder beside z1.

    Args:
        graphs: The model.
        size: The width and height of its input.
        device: One that :func:`providers_for` takes.
        threads: How many the CPU may use.
        tuned: Whether, on a CPU, a compiled loop replaces the graph of the event attention.

    Raises:
        ModelError: If a graph is damaged or does not run, or the outputs miss the reference.
    """

    def __init__(
        self, graphs: GraphSet, size: tuple[int, int], device: str, threads: int, tuned: bool = True
    ) -> None:
        self.specs: dict[str, ModelSpec] = graphs.specs
        self.size, self.device = size, device
        arch = next(iter(self.specs.values())).architecture
        details = [task for task in TASKS if task in graphs.details]  # boxes come before maps
        calls = schedule(arch, details, Z3_DELAY_STEPS)
        self._heads = {task: head_calls(arch, details, task) for task in self.specs}
        self._compiled = tuned and device == "cpu"
        self._sessions = Sessions(graphs, device, threads if arch.is_wide else 1)
        self._lanes: dict[int, ThreadPoolExecutor] = {}
        if threads > 1 and device == "cpu" and not arch.is_wide:
            memories = ThreadPoolExecutor(1, "memories")  # which must not queue behind the encoder
            self._lanes = {1: memories, 2: memories, ENCODER_LANE: ThreadPoolExecutor(1, "encoder")}
        start = Sessions(graphs, "cpu", 1)
        made = start.run(START, {"grid": np.zeros(arch.grid(*size), np.float32)})
        self._constants = dict(zip(start.ready[START].outputs, made, strict=True))
        table = tuple(self._constants[name] for name in ATTENTION_TABLE)
        self._initial = State(calls, self._constants, table, Z3_DELAY_STEPS)
        self._check(graphs, threads)

    def initial_state(self) -> State:
        return self._initial.copy()

    def step(self, state: State, step: StepInput, idle: Container[str] = ()) -> None:
        state.advance(step.named(), partial(self._operate, idle))

    def head(self, state: State, task: str) -> Floats:
        state.run(self._heads[task], self._run)
        return state.tensors.pop(task)[0]

    def _operate(self, idle: Container[str], call: Call, values: list[Any]) -> Sequence[Any]:
        if call.operator == EVENT_WRITE:
            return self._write_events(values[0], *values[1])
        lane, put_off = self._lanes.get(call.lane), call.task in idle
        if not (lane or put_off) or call.operator not in self._sessions.ready:
            return self._run(call, values)
        job = _Job(partial(self._run, call, values))
        if lane and not put_off:
            lane.submit(job.outputs)  # a failure comes again when the outputs are read
        return [_Later(job, position) for position in range(len(call.outputs))]

    def _run(self, call: Call, values: list[Any]) -> Sequence[Any]:
        return self._sessions.run(
            call.operator, dict(zip(call.inputs, values, strict=True)), _ready
        )

    def _write_events(self, z1: Floats, cell: Any, kind: Any) -> Sequence[Floats]:
        (queries,) = self._sessions.run(QUERY, {"z1": z1})
        if self._compiled:
            read, *_ = attend(queries, self._constants["gate"][0], self._initial.table, cell, kind)
        else:
            read = self._attend_in_portions(queries, cell, kind)
        return self._sessions.run(MERGE, {"z1": z1, "read": read})

    def _attend_in_portions(self, queries: Floats, cell: Any, kind: Any) -> Floats:
        padding = 0, -len(cell) % EVENT_CAPACITY
        cells = np.pad(cell, padding, constant_values=len(queries) - 1).reshape(-1, EVENT_CAPACITY)
        kinds = np.pad(kind, padding).reshape(cells.shape)
        feed = {name: self._constants[name] for name in ATTENTION_TABLE} | {"queries": queries}
        feed["read"], feed["log_total"] = self._constants["nothing_read"], self._constants["gate"]
        for feed["cell"], feed["kind"] in zip(cells, kinds, strict=True):
            feed["read"], feed["log_total"] = self._sessions.run(ATTENTION, feed)
        return feed["read"]

    def _check(self, graphs: GraphSet, threads: int) -> None:
        """Against the stored reference, or, at another size than that one's, against the CPU."""
        if graphs.size == self.size:
            reference = graphs.reference()
            check_agreement(self._replay(reference), reference, self.device, _REMEDY)
        elif self.device != "cpu":
            expected = warm_up(OnnxNetwork(graphs, self.size, "cpu", threads))
            check_agreement(warm_up(self), expected, self.device, "choose another device")

    def _replay(self, reference: Arrays) -> dict[str, Floats]:
        state = self.initial_state()
        for step in REFERENCE_STEPS:
            prefix = f"{step}/"
            inputs: dict[str, Any] = {
                name.removeprefix(prefix): array
                for name, array in reference.items()
                if name.startswith(prefix)
            }
            inputs["events"] = inputs.pop("cell"), inputs.pop("kind")
            state.advance(inputs, partial(self._operate, ()))
        return {task: self.head(state, task) for task in self.specs}


class OnnxTracker:
    """A CEUTrack. Its arguments and errors are those of :class:`OnnxNetwork`."""

    def __init__(self, graphs: GraphSet, device: str, threads: int) -> None:
        self.spec: TrackerSpec = graphs.specs[TrackerSpec.task]
        self.device, arch = device, self.spec.architecture
        self._sessions = Sessions(graphs, device, threads if arch.is_wide else 1)
        if graphs.folder:
            reference = graphs.reference()
            check_agreement(maps_of(self, reference), reference, device, _REMEDY)
        elif device != "cpu":
            crops = noise_crops(arch)
            expected = maps_of(OnnxTracker(graphs, "cpu", threads), crops)
            check_agreement(maps_of(self, crops), expected, device, "choose another device")

    def template(self, *inputs: Floats) -> Floats:
        return self._sessions.run("template", dict(zip(TEMPLATE_INPUTS, inputs, strict=True)))[0]

    def search(self, *inputs: Floats) -> Floats:
        return self._sessions.run("search", dict(zip(SEARCH_INPUTS, inputs, strict=True)))[0]
