"""Events and frames in, results out. Nodes, commands and programs all drive this one class."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import ClassVar

import numpy as np

from hmnet_ros.common.system import return_freed_memory
from hmnet_ros.common.tasks import TASKS, parse_tasks
from hmnet_ros.events import SECOND, STEP_NS, Events, Frame
from hmnet_ros.events.counters import Counters
from hmnet_ros.events.data import check_sensor
from hmnet_ros.events.noise import NoiseFilter
from hmnet_ros.events.synchronizer import FrameQueue
from hmnet_ros.events.windows import Window, Windower
from hmnet_ros.inference.backends.network import Floats, warm_up
from hmnet_ros.inference.detections import BoxDecoder, Detections
from hmnet_ros.inference.engine import Deliver, Engine, EngineSettings, ignore
from hmnet_ros.inference.loading import load_network
from hmnet_ros.inference.maps import Depth, MapDecoder, Segmentation
from hmnet_ros.inference.multi_object_tracker import MultiObjectTracker
from hmnet_ros.inference.rate_limiter import RateLimiter
from hmnet_ros.models.hmnet import CYCLE, WARM_UP_STEPS, InputStream, ModelSpec
from hmnet_ros.models.zoo import ModelName

_SNAPSHOT_LIFE_NS = 3 * CYCLE * STEP_NS
"""From when a snapshot is taken until the next is shown, with frames at 10 a second or more."""

Perception = Detections | Segmentation | Depth

Decoder = Callable[[int, Floats], Perception]
"""Turns a head's raw output at some time into a result."""


class Perceiver(Engine[Perception, ModelSpec]):
    """Runs one HMNet on one camera's stream.

    Results are :class:`Detections`, :class:`Segmentation` or :class:`Depth`, by each head's task.

    Args:
        model: A name from the zoo, or the path of a checkpoint or of an exported folder.
        width: Of the sensor, in pixels.
        height: Likewise.
        tasks: Which of the model's heads to run. By default, all of them.
        focal_px: The camera's focal length in its own pixels. Most depth models need it for metres.
        device: ``auto``, ``cpu``, ``cuda``, ``tensorrt`` or ``openvino``. ``auto`` is the CPU for a
            bundled or an exported model, and CUDA, where it works, for any other.
        tuned: Swap in faster operators. False runs the plain torch modules in float32.
        score_threshold: The lowest score of a box. By default, the model's own.
        start_ns: The first window's start. By default, the first event's time.
        output_rate: Results per second of event time. By default, one for every step.
        threads: For the tuned CPU path. By default, one for each core. With a published model
            this sets torch's number for the whole process, and has it keep freed memory for reuse.
        noise_filter: Cleans each window before the model sees it.
        counters: A tally to add to, instead of a new one.

    Raises:
        ModelError: If the model cannot be had, or it fails its check on the device.
        SettingError: If an argument is out of range.
    """

    def __init__(
        self,
        model: ModelName,
        width: int,
        height: int,
        *,
        tasks: Sequence[str] | str | None = None,
        focal_px: float | None = None,
        device: str = "auto",
        tuned: bool = True,
        score_threshold: float | None = None,
        start_ns: int | None = None,
        output_rate: float | None = None,
        threads: int | None = None,
        noise_filter: NoiseFilter | None = None,
        counters: Counters | None = None,
    ) -> None:
        self.sensor = width, height = int(width), int(height)
        check_sensor(width, height)
        EngineSettings(score_threshold, output_rate, focal_px=focal_px)  # before any download
        named = (
            []
            if tasks is None
            else parse_tasks(tasks if isinstance(tasks, str) else ",".join(tasks))
        )
        threshold = partial(self.threshold_of, Detections.task)
        self.network = load_network(model, named, self.sensor, device, tuned, threads, threshold)
        self.device = self.network.device
        super().__init__(self.network.specs)
        self.configure(
            score_threshold=score_threshold,
            output_rate=output_rate,
            noise_filter=noise_filter,
            focal_px=focal_px,
        )
        self.scale = self.spec.scale(width, height)
        if tuned:
            self._compile_loops()
        return_freed_memory()
        self.counters = counters or Counters()
        self.reset(start_ns)

    @property
    def warming_up(self) -> bool:
        return self._state.step <= WARM_UP_STEPS

    @property
    def needs_focal_length(self) -> bool:
        depth = self.specs.get(Depth.task)
        return bool(depth and depth.lens and self.settings.focal_px is None)

    @property
    def spent_ns(self) -> Counter[str]:
        """The calling thread's time in each operator so far, waits included."""
        return self._state.spent_ns

    @property
    def last_id(self) -> int:
        return self._objects.last_id

    def reset(self, start_ns: int | None = None, *, last_id: int = 0) -> None:
        """Forget the stream. The next one starts at ``start_ns``, or with its first event."""
        self._windows = Windower(None if start_ns is None else int(start_ns), self.counters)
        self._frames = FrameQueue(self.counters)
        self._objects = MultiObjectTracker(last_id)
        grid = self.spec.architecture.head_grid(*self.network.size)
        self._decoders = {
            task: self._DECODERS[task](self, spec, grid) for task, spec in self.specs.items()
        }
        self._forget()

    def flush(self) -> list[Perception]:
        return [result for window in self._windows.flush() for result in self._step(window)]

    def submit(self, item: Events | Frame) -> None:
        if isinstance(item, Frame):
            self._windows.note_frame(item.t_ns)
            if self.spec.uses_frames:
                self._frames.add(Frame(item.t_ns, item.pixels.copy()))
            return
        inside = item.inside(*self.sensor)
        self.counters.outside_events += len(item) - len(inside)
        self._windows.push(inside.copy())  # the caller may reuse its buffers

    def steps(self, deliver: Deliver[Perception] = ignore) -> Iterator[list[Perception]]:
        return (self._step(window, deliver) for window in iter(self._windows.pop, None))

    def widen_windows(self, wide: bool) -> None:
        self._windows.duration_ns = STEP_NS * (2 if wide else 1)

    def discard(self) -> None:
        self._windows.discard()

    def _forget(self) -> None:
        self._state = self.network.initial_state()
        self._inputs = InputStream(self.spec, self.network.size, self.scale)
        self._objects.forget()
        self._reset_noise_filter()
        self._frame_deadline_ns = 0
        self._rate_limiters = {task: RateLimiter() for task in self.specs}

    def _compile_loops(self) -> None:
        """Run the network and the loops around it once, so that none is compiled live."""
        self.counters = Counters()
        self.reset(start_ns=0)
        self.submit(Events.random(np.random.default_rng(0), 2000, (0, 2 * STEP_NS), self.sensor))
        for window in iter(self._windows.pop, None):
            self._denoised(window.events)
        for task, raw in warm_up(self.network).items():
            self._decoders[task](0, raw)
        self.submit(Events([-SECOND], [0], [0], [0]))  # type: ignore[arg-type]
        self._windows.pop()

    def _step(self, window: Window, deliver: Deliver[Perception] = ignore) -> list[Perception]:
        self._advance(window)
        results: list[Perception] = []
        for task in () if self.warming_up else TASKS:  # in which boxes come before maps
            if self._is_due(task, window):
                raw = self.network.head(self._state, task)
                if not np.isfinite(raw).all():
                    self.counters.non_finite_outputs += 1
                    self._forget()
                    break
                self.counters.outputs += 1
                results.append(self._decoders[task](window.end_ns, raw))
                deliver(results[-1])
        return results

    def _is_due(self, task: str, window: Window) -> bool:
        if not self._wants_output(task, window.end_ns):
            return False
        rate, phase_ns = self._settings[task].output_rate, self._settings[task].output_phase_ns
        if phase_ns is not None:
            phase_ns -= (window.end_ns - window.start_ns) // 2
        return self._rate_limiters[task].is_due(window.end_ns, rate, phase_ns)

    def _advance(self, window: Window) -> None:
        if window.after_jump:
            self._forget()
            self._frames.restart(window.start_ns)
        events = self._denoised(window.events)  # only now, as noise too must close windows
        if self.scale > 1:
            events = Events(events.t_ns, events.x // self.scale, events.y // self.scale, events.p)
        frame = self._frame(window)
        step = self._inputs.step(self._state, events, window.start_ns, window.end_ns, frame)
        self.network.step(self._state, step, self._idle_tasks(window.end_ns))
        self.counters.steps += 1
        self.counters.widened_windows += window.end_ns - window.start_ns > STEP_NS

    def _idle_tasks(self, t_ns: int) -> list[str]:
        """Those that will give no result while a snapshot of this time is likely to be shown."""
        if not self._state.takes_image:
            return []
        return [
            task
            for task, limiter in self._rate_limiters.items()
            if task not in self.active_tasks
            or limiter.is_early(t_ns + _SNAPSHOT_LIFE_NS, self._settings[task].output_rate)
        ]

    def _frame(self, window: Window) -> Frame | None:
        if self._state.step % CYCLE == 1:
            self._frame_deadline_ns = window.end_ns
        return self._frames.take(self._frame_deadline_ns) if self._state.takes_image else None

    def _box_decoder(self, spec: ModelSpec, grid: tuple[int, int]) -> Decoder:
        decode = BoxDecoder(spec, grid, self.sensor, self.scale, self._objects)
        return lambda t_ns, raw: decode(t_ns, raw, self.threshold_of(spec.task))

    def _map_decoder(self, spec: ModelSpec, grid: tuple[int, int]) -> Decoder:
        decode = MapDecoder(spec, grid, self.sensor, self.scale)
        return lambda t_ns, raw: decode(t_ns, raw, self.settings.focal_px)

    _DECODERS: ClassVar[dict[str, Callable[[Perceiver, ModelSpec, tuple[int, int]], Decoder]]] = {
        "detection": _box_decoder,
        "segmentation": _map_decoder,
        "depth": _map_decoder,
    }
