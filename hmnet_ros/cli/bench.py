"""``hmnet bench``"""

from __future__ import annotations

import time
from argparse import ArgumentParser, Namespace
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from hmnet_ros.cli import arguments as shared
from hmnet_ros.cli.through_ros import through_ros
from hmnet_ros.errors import MessageError
from hmnet_ros.events import MS, SECOND, STEP_NS, Events, Frame
from hmnet_ros.events.camera import CameraStream
from hmnet_ros.events.data import MAX_SIDE
from hmnet_ros.events.messages import EVENT_LAYOUTS
from hmnet_ros.inference import Engine, Follower
from hmnet_ros.models.hmnet import WARM_UP_STEPS
from hmnet_ros.models.zoo import load_model
from hmnet_ros.options import ModelOptions
from hmnet_ros.recordings import Recording
from hmnet_ros.settings import Settings, setting

_FRAME_NS = 40 * MS
_MOST_MESSAGES = 1000


@dataclass(frozen=True)
class Load(Settings):
    width: int = setting(346, "Of the sensor.", "px", (1, MAX_SIDE))
    height: int = setting(260, "Of the sensor.", "px", (1, MAX_SIDE))
    event_rate: float = setting(1.0, "Of random events.", "million/s", (0.001, 100))
    steps: int = setting(450, "To time, after the warm-up.", limits=(9, 1e6))


def add_arguments(parser: ArgumentParser) -> None:
    shared.add_recording(
        parser, optional="Without one, the model alone is timed, on random events."
    )
    shared.add_task(parser)
    shared.add_settings(parser, Load)
    shared.add_settings(parser, ModelOptions)


def run(arguments: Namespace) -> None:
    options = shared.read_settings(arguments, ModelOptions)
    load = shared.read_settings(arguments, Load)
    task = arguments.task or load_model(options.model_name(None)).spec.task
    if arguments.recording is not None:
        recording = shared.read_recording(arguments)
        rate = _decoding_rate(recording) / 1e6
        print(f"decoding   {rate:.0f} million events/s on one core", flush=True)
        extra = {"target": _target(recording.width, recording.height)} if task == "tracking" else {}
        print(through_ros(recording, {task: options}, 1.0, **extra)[0].summary())
        return
    print(
        f"{options.model_name(task)}, {load.width}x{load.height}, "
        f"{load.event_rate:g} million events/s, frames at 25 Hz"
    )
    print("path    ready s   mean ms  median ms    p99 ms  worst ms   steps/s")
    for name in ("plain", "tuned"):
        started_s, chosen = time.perf_counter(), replace(options, tuned=name == "tuned")
        engine: Engine
        if task == "tracking":  # at a threshold that never loses the target
            engine = replace(chosen, score_threshold=1e-9).follower(load.width, load.height)
        else:
            engine = chosen.perceiver(task, load.width, load.height)
        ready_s, ms = time.perf_counter() - started_s, _step_times_ms(engine, load)
        figures = (ready_s, ms.mean(), np.median(ms), np.percentile(ms, 99), ms.max())
        print(name + "".join(f"{figure:10.2f}" for figure in figures) + f"{1000 / ms.mean():11.0f}")


def _target(width: int, height: int) -> str:
    return ",".join(str(side * share) for share in (0.4, 0.6) for side in (width, height))


def _step_times_ms(engine: Engine, load: Load) -> np.typing.NDArray[np.float64]:
    """From events in to results out. A tracker's step is a frame."""
    rng, times = np.random.default_rng(0), []
    step_ns = _FRAME_NS if isinstance(engine, Follower) else STEP_NS
    count = round(load.event_rate * 1e6 * step_ns / SECOND)
    pixels = rng.integers(256, size=(load.height, load.width), dtype=np.uint8)
    if isinstance(engine, Follower):
        engine.aim(_target(load.width, load.height))
    else:
        engine.reset(start_ns=0)
    for start_ns in range(0, (WARM_UP_STEPS + 1 + load.steps) * step_ns, step_ns):
        t_ns = np.sort(rng.integers(step_ns, size=count)) + start_ns
        x, y = (
            rng.integers(side, size=count, dtype=np.uint16) for side in (load.width, load.height)
        )
        events = Events(t_ns, x, y, rng.integers(2, size=count, dtype=np.uint8))
        started_ns = time.perf_counter_ns()
        if start_ns % _FRAME_NS == 0:
            engine.feed(Frame(start_ns, pixels))
        engine.feed(events)
        times.append((time.perf_counter_ns() - started_ns) / MS)
    return np.array(times[-load.steps :])


def _decoding_rate(recording: Recording) -> float:
    """Events a second, in the best of five passes over the first messages."""
    everything = (delivery.message for delivery in recording.deliveries())
    messages = list(islice((m for m in everything if m.type in EVENT_LAYOUTS), _MOST_MESSAGES))
    rates = []
    for _ in range(5):
        camera, started_s = CameraStream(), time.perf_counter()
        for message in messages:
            with suppress(MessageError):
                camera.read(message)
        rates.append(camera.counters.events / (time.perf_counter() - started_s))
    return max(rates)
