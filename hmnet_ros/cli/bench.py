"""``hmnet bench``: times a model, or the decoder and a node."""

from __future__ import annotations

import time
from argparse import ArgumentParser, Namespace
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from multiprocessing import get_context
from pathlib import Path
from typing import TYPE_CHECKING

from hmnet_ros.cli import arguments as shared
from hmnet_ros.common.files import refuse_existing
from hmnet_ros.common.options import ModelOptions
from hmnet_ros.common.settings import Settings, setting
from hmnet_ros.common.tasks import TASKS
from hmnet_ros.errors import MessageError

if TYPE_CHECKING:
    from hmnet_ros.inference.benchmark import Timing
    from hmnet_ros.recordings import Recording

_MAX_MESSAGES = 1000


@dataclass(frozen=True)
class Load(Settings):
    """The random input on which a model is timed when no recording is given."""

    width: int = setting(346, "The width of the sensor to simulate.", "px", (1, 1e5))
    height: int = setting(260, "The height of the sensor to simulate.", "px", (1, 1e5))
    event_rate: float = setting(
        1.0, "How many million random events to feed per second.", "million/s", (0.001, 100)
    )
    steps: int = setting(450, "How many model steps to time, after the warm-up.", limits=(9, 1e6))


def add_arguments(parser: ArgumentParser) -> None:
    shared.add_recording(
        parser, optional="Without a recording, only the model is timed, on random events."
    )
    shared.add_task(parser)
    parser.add_argument(
        "--plot", type=Path, help="Plot the time of each step into this image file."
    )
    shared.add_settings(parser, Load)
    shared.add_settings(parser, ModelOptions)


def run(arguments: Namespace) -> None:
    from hmnet_ros.models.zoo import read_specs

    options = shared.read_settings(arguments, ModelOptions)
    load = shared.read_settings(arguments, Load)
    task = arguments.task or next(iter(read_specs(options.model_name())))
    if arguments.recording is None:
        _bench_model(options, task, load, arguments.plot)
    else:
        _bench_node(options, task, arguments)


def _bench_node(options: ModelOptions, task: str, arguments: Namespace) -> None:
    """Time the decoder on a recording, and then a node into which it is played."""
    recording = shared.read_recording(arguments)
    rate = _decoding_rate(recording) / 1e6
    print(f"decoding   {rate:.0f} million events/s on one core", flush=True)

    from hmnet_ros.inference.benchmark import central_box
    from hmnet_ros.nodes.core.replay import play_through_nodes

    sensor = recording.width, recording.height
    target = {"target": central_box(*sensor)} if TASKS[task].needs_target else {}
    play = shared.player_arguments(arguments, recording, rate=1.0)
    (trial,) = play_through_nodes(play, sensor, {task: options}, **target)
    print(trial.summary())


def _bench_model(options: ModelOptions, task: str, load: Load, plot: Path | None) -> None:
    """Time the model on random events, with the plain and with the tuned operators."""
    from hmnet_ros.models.zoo import has_torch, is_exported

    if plot:
        refuse_existing(plot)
    has_plain = has_torch() and not is_exported(options.model_name(task))
    paths = ("plain", "tuned") if has_plain else ("tuned",)
    title = f"{Path(options.model_name(task)).name}, {load.width}x{load.height}, "
    title += f"{load.event_rate:g} million events/s"
    print(f"{title:56}" + "".join(f"{name:>10}" for name in paths), flush=True)
    steps_ms, columns = {}, []
    for name in paths:  # each in a fresh process, so that start and memory are its own
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            started_s, chosen = time.time(), replace(options, tuned=name == "tuned")
            timing = process.submit(_time, chosen, task, load).result()
        steps_ms[name] = timing.steps_ms
        columns.append(_figures(timing, started_s))
    for row in columns[0]:
        print(f"{row:56}" + "".join(f"{column[row]:10.2f}" for column in columns))
    if plot:
        from hmnet_ros.render.plots import plot_steps

        plot_steps(plot, title, steps_ms)


def _time(options: ModelOptions, task: str, load: Load) -> Timing:
    from hmnet_ros.inference.benchmark import time_engine
    from hmnet_ros.inference.factory import create_engine

    if TASKS[task].needs_target:  # use a threshold at which the target is never lost
        options = replace(options, score_threshold=1e-9)
    engine = create_engine(options, [task], load.width, load.height)
    return time_engine(engine, load.event_rate * 1e6, load.steps)


def _figures(timing: Timing, started_s: float) -> dict[str, float]:
    import numpy as np

    ms = timing.steps_ms
    return {
        "mean step, ms": ms.mean(),
        **{f"  {name}": stage_ms for name, stage_ms in timing.stages_ms.items()},
        "p99, ms": np.percentile(ms, 99),
        "slowest step, ms": ms.max(),
        "from the start of Python to the first result, s": timing.first_result_s - started_s,
        "peak memory, GB": timing.peak_memory_bytes / 1e9,
    }


def _decoding_rate(recording: Recording) -> float:
    """Events per second, in the best of five passes over the first messages."""
    from hmnet_ros.events.camera import CameraStream
    from hmnet_ros.events.messages import EVENT_LAYOUTS

    everything = (bag_message.message for bag_message in recording.messages())
    messages = list(islice((m for m in everything if m.type in EVENT_LAYOUTS), _MAX_MESSAGES))
    rates = []
    for _ in range(5):
        camera, started_s = CameraStream(), time.perf_counter()
        for message in messages:
            with suppress(MessageError):
                camera.read(message)
        rates.append(camera.counters.events / (time.perf_counter() - started_s))
    return max(rates)
