"""From a stream's windows and frames to what a step takes, for training and inference alike."""

from __future__ import annotations

from collections import deque
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hmnet_ros.common.jit import exact_kernel
from hmnet_ros.events import Events, Frame
from hmnet_ros.models.hmnet.architecture import TIME_BINS, ModelSpec
from hmnet_ros.models.hmnet.inputs import snapshot
from hmnet_ros.models.hmnet.inputs.flow import (
    GAUSSIANS,
    NEAR_PRIOR,
    NEAR_PRIOR_SHARE,
    WIDE_PRIOR,
    Floats,
    advect,
    measure_flow,
    origins,
    smoothed,
)
from hmnet_ros.models.hmnet.inputs.snapshot import (
    Surface,
    advance_surface,
    blank_surface,
    brightened,
    is_clear,
    is_faint,
)
from hmnet_ros.models.hmnet.schedule import SNAPSHOT_PHASE, State

_HOLD_CYCLES = 5
"""For so long a frame's detail outlasts the frames. That bridges a lost one at 10 a second."""
_NAMES = ("pixels", "surface", "source", "motion")
_HISTORY_STEPS = 20
"""More than the age of a frame that z3 takes at its first chance."""


def tokenise(
    events: Events, start_ns: int, duration_ns: int, stride: int, columns: int
) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """The cell and the kind of each event in one window. Late events take its first time bin."""
    x, y = (column.astype(np.uint16, copy=False) for column in (events.x, events.y))
    p = events.p.astype(np.uint8, copy=False)
    return _tokens(events.t_ns, x, y, p, int(start_ns), int(duration_ns), stride, columns)


@exact_kernel
def _tokens(
    t_ns: NDArray[np.int64],
    x: NDArray[np.uint16],
    y: NDArray[np.uint16],
    p: NDArray[np.uint8],
    start_ns: int,
    duration_ns: int,
    stride: int,
    columns: int,
) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """It divides in floating point, which vectorises, and is exact for numbers this small."""
    cell, kind = np.empty(len(x), np.int32), np.empty(len(x), np.int32)
    for i in range(len(x)):
        time_bin = np.int32(np.int32(max(t_ns[i] - start_ns, 0)) * float(TIME_BINS) / duration_ns)
        row, column = np.int32(y[i] / stride), np.int32(x[i] / stride)
        within_cell = (y[i] - row * stride) * stride + x[i] - column * stride
        cell[i], kind[i] = row * columns + column, (time_bin * stride**2 + within_cell) * 2 + p[i]
    return cell, kind


def snapshot_constants() -> dict[str, Any]:
    """What another program needs to know to give a MobileNet the same inputs."""
    return {
        "decay_ns": snapshot.DECAY_NS.tolist(),
        "max_saturated": snapshot.MAX_SATURATED,
        "min_contrast": snapshot.MIN_CONTRAST,
        "min_sharpness": snapshot.MIN_SHARPNESS,
        "faint_spread": snapshot.FAINT_SPREAD,
        "mid_grey": snapshot.MID_GREY,
        "min_gamma": snapshot.MIN_GAMMA,
        "hold_cycles": _HOLD_CYCLES,
        "history_steps": _HISTORY_STEPS,
        "shown_phase": SNAPSHOT_PHASE,
        "gaussians": GAUSSIANS,
        "wide_prior": WIDE_PRIOR,
        "near_prior": NEAR_PRIOR,
        "near_prior_share": NEAR_PRIOR_SHARE,
    }


class StepInput(NamedTuple):
    """One stream's part of a step."""

    tokens: tuple[NDArray[np.int32], NDArray[np.int32]]
    pixels: Floats | None
    surface: Surface | None = None
    motion: tuple[NDArray[Any], ...] = ()

    def named(self) -> dict[str, Any]:
        """What is there of it, as a batch of one, under the names of the schedule."""
        arrays = zip(_NAMES, (self.pixels, self.surface, *self.motion), strict=False)
        inputs = {name: array[None] for name, array in arrays if array is not None}
        return inputs | {"events": self.tokens} if len(self.tokens[0]) else inputs


class _Past(NamedTuple):
    end_ns: int
    surface: Surface
    flow: Floats


class InputStream:
    """For a model with a MobileNet, it keeps the event surface and follows the scene's motion.

    Args:
        spec: The model's.
        size: The width and height in which events come.
        scale: How many of the sensor's pixels each of those spans along a side.
    """

    def __init__(self, spec: ModelSpec, size: tuple[int, int], scale: int = 1) -> None:
        self._spec, self._size, self._weight = spec, size, scale**-2
        self._grid = spec.architecture.grid(*size)
        self._frame: Frame | None = None
        self._surface = blank_surface(*size)
        self._blank_frame = np.zeros((*size[::-1], 1), np.float32)
        self._smoothed: Floats | None = None
        self._history: deque[_Past] = deque(maxlen=_HISTORY_STEPS)
        self._still: Floats = np.zeros((*spec.architecture.head_grid(*size), 4), np.float32)
        self._shown: Floats = self._still
        self._pending: Floats | None = None
        self._cycles_to_hold = 0

    def step(
        self, state: State, events: Events, start_ns: int, end_ns: int, frame: Frame | None
    ) -> StepInput:
        """The input for ``state``'s next step. A frame waits here until z3 takes it."""
        arch = self._spec.architecture
        tokens = tokenise(events, start_ns, end_ns - start_ns, arch.stride, self._grid[1])
        frame = frame or self._frame
        self._frame, frame = (None, frame) if state.takes_image else (frame, None)
        if not arch.pyramid:
            return StepInput(tokens, self._prepared(frame.pixels) if frame else None)
        self._follow(state, events, start_ns, end_ns)
        pixels = surface = None
        if state.takes_image and frame is not None:
            self._cycles_to_hold = _HOLD_CYCLES
            pixels, surface = self._frame_snapshot(frame, end_ns)
        elif state.takes_image and self._cycles_to_hold:
            self._cycles_to_hold -= 1
        elif state.takes_image:
            pixels, surface = self._blank_frame, self._start_snapshot(end_ns)
        return StepInput(tokens, pixels, surface, origins(self._shown))

    def _frame_snapshot(self, frame: Frame, now_ns: int) -> tuple[Floats, Surface]:
        grey = self._spec.fit_frame(frame.pixels, *self._size)
        if is_clear(grey):
            return self._prepared(brightened(grey)), np.zeros_like(self._start_snapshot(frame.t_ns))
        # Beside a faint frame, fresh events are worth more than those of the frame's own time.
        return self._prepared(grey), self._start_snapshot(now_ns if is_faint(grey) else frame.t_ns)

    def _prepared(self, pixels: NDArray[np.uint8]) -> Floats:
        return self._spec.prepare_frame(pixels, *self._size)

    def _start_snapshot(self, t_ns: int) -> Surface:
        """Measure motion from this time on, and return the event surface of that time."""
        then = min(self._history, key=lambda past: abs(past.end_ns - t_ns))
        flows = (past.flow for past in self._history if past.end_ns > then.end_ns)
        self._pending = reduce(advect, flows, self._still)
        return then.surface

    def _follow(self, state: State, events: Events, start_ns: int, end_ns: int) -> None:
        self._surface = advance_surface(self._surface, events, end_ns - start_ns, self._weight)
        before, self._smoothed = self._smoothed, smoothed(self._surface)
        flow = self._still if before is None else measure_flow(before, self._smoothed)
        self._history.append(_Past(end_ns, self._surface, flow))
        if state.shows_snapshot and self._pending is not None:
            self._shown, self._pending = self._pending, None
        self._shown = advect(self._shown, flow)
        if self._pending is not None:
            self._pending = advect(self._pending, flow)
