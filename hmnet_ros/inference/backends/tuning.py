"""Gives an HMNet the operators that suit its device, and runs each of them once."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from hmnet_ros.events import STEP_NS, Events, Frame
from hmnet_ros.inference.backends.cpu import tune_for_cpu
from hmnet_ros.inference.backends.cuda import check_agreement, tune_for_cuda
from hmnet_ros.models.hmnet import CYCLE, Z3_DELAY_STEPS, HMNet, InputStream, batch_inputs

_TOUR = (
    CYCLE + 1,
    CYCLE + 1 + Z3_DELAY_STEPS,
    2 * CYCLE - 1,
    2 * CYCLE,
    2 * CYCLE + 2,
    3 * CYCLE + 1,
    3 * CYCLE + 1 + Z3_DELAY_STEPS,
)
"""Steps of the schedule that, in this order, run every operator."""


def tune_hmnet(
    model: HMNet, size: tuple[int, int], threads: int | None, threshold: Callable[[], float]
) -> Tensor:
    """Swap the operators in place, and return the raw output of the warm-up.

    Args:
        model: On the device where it will run.
        size: The width and height of its input.
        threads: For a CPU. By default, as many as torch uses.
        threshold: Gives the current score threshold, below which a head may skip work.

    Raises:
        ModelError: If the CUDA operators disagree with the plain ones.
    """
    device = next(model.parameters()).device
    if device.type == "cpu":
        tune_for_cpu(model, threads or torch.get_num_threads(), threshold)
        return warm_up(model, size, device)
    return tune_and_check_cuda(model, size, device)


def tune_and_check_cuda(model: HMNet, size: tuple[int, int], device: torch.device) -> Tensor:
    plain = warm_up(model, size, device)
    tune_for_cuda(model, device)
    check_agreement(tuned := warm_up(model, size, device), plain)
    return tuned


def warm_up(model: HMNet, size: tuple[int, int], device: torch.device) -> Tensor:
    """The raw output for seeded noise. Afterwards, no operator is left to compile."""
    rng, grid = np.random.default_rng(0), model.spec.architecture.grid(*size)
    state = model.backbone.initial_state(1, grid, Z3_DELAY_STEPS)
    inputs = InputStream(model.spec, size)
    frame = Frame(0, rng.integers(256, size=size[::-1], dtype=np.uint8))
    for number, step in enumerate(_TOUR):
        state.step, span_ns = step, (number * STEP_NS, (number + 1) * STEP_NS)
        events = Events.random(rng, 2000, span_ns, size)
        shown = frame if model.spec.uses_frames and not number else None
        batch = batch_inputs([inputs.step(state, events, *span_ns, shown)], grid, device)
        model.backbone.step(state, *batch)
    first, *_ = (model(state, task)[0] for task in model.heads)
    return first
