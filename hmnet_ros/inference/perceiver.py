"""Events and frames in, results out. Nodes, commands and programs all drive this one class."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from hmnet_ros.errors import SettingError
from hmnet_ros.events import SECOND, STEP_NS, Events, Frame
from hmnet_ros.events.counters import Counters
from hmnet_ros.events.data import check_sensor
from hmnet_ros.events.noise import NoiseFilter
from hmnet_ros.events.windows import Window, Windower
from hmnet_ros.inference.detections import BoxDecoder, Detections
from hmnet_ros.inference.devices import choose_device
from hmnet_ros.inference.frames import FrameQueue
from hmnet_ros.inference.identities import Identities
from hmnet_ros.inference.maps import Depth, MapDecoder, Segmentation
from hmnet_ros.inference.pacing import Pacer
from hmnet_ros.inference.tuned.cpu import tune_for_cpu
from hmnet_ros.inference.tuned.cuda import check_agreement, tune_for_cuda
from hmnet_ros.models.hmnet import CYCLE, WARM_UP_STEPS, Z3_DELAY_STEPS, InputStream, batch_inputs
from hmnet_ros.models.zoo import load_hmnet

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


class Perceiver:
    """Runs one HMNet on one camera's stream.

    Results are :class:`Detections`, :class:`Segmentation` or :class:`Depth`, by the model's task.

    Args:
        model: A name from the zoo, or a checkpoint's path.
        width: Of the sensor, in pixels.
        height: Likewise.
        device: ``auto``, ``cpu``, ``cuda`` or ``cuda:N``. ``auto`` is the CPU for a bundled model,
            and CUDA, where it works, for any other.
        tuned: Swap in faster operators. False runs the plain torch modules in float32.
        score_threshold: The least score of a box. By default, the model's own.
        start_ns: The first window's start. By default, the first event's time.
        output_rate: Results a second of event time. By default, one for every step.
        threads: For the tuned CPU path. By default, as many as torch uses. With a published model
            this sets torch's number for the whole process, and has it keep freed memory for reuse.
        noise_filter: Cleans each window before the model sees it.
        counters: A tally to add to, instead of a new one.

    Raises:
        ModelError: If the model cannot be had, or the tuned CUDA path fails its check.
        SettingError: If an argument is out of range.
    """

    def __init__(
        self,
        model: str | os.PathLike[str],
        width: int,
        height: int,
        *,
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
        if score_threshold is not None and not 0 <= score_threshold <= 1:
            raise SettingError(f"score_threshold must be from 0 to 1, not {score_threshold}")
        if output_rate is not None and not output_rate > 0:
            raise SettingError(f"output_rate must be above 0, not {output_rate}")
        self.device = choose_device(device, model)
        self._model = load_hmnet(model, self.sensor).requires_grad_(False).to(self.device)
        self.spec = spec = self._model.spec
        self.score_threshold = spec.score_threshold if score_threshold is None else score_threshold
        self.output_rate, self.noise_filter = output_rate, noise_filter
        self.output_phase_ns: int | None = None
        """If set, results are those nearest this event time plus whole periods of the rate."""
        self.is_wanted: Callable[[int], bool] = lambda _: True
        """Given a window's end, whether to run the head there at all."""
        self.scale = spec.scale(width, height)
        self._size = -(-width // self.scale), -(-height // self.scale)
        self._grid = spec.architecture.grid(*self._size)
        self._initial = self._model.backbone.initial_state(1, self._grid, Z3_DELAY_STEPS)
        self.counters = Counters()
        if tuned and self.device.type == "cpu":
            threads = threads or torch.get_num_threads()
            tune_for_cpu(self._model, threads, lambda: self.score_threshold)
            self._rehearse()
        elif tuned:
            self._tune_for_cuda()
        self.counters = counters or Counters()
        self.reset(start_ns)

    @property
    def warming_up(self) -> bool:
        """Whether the memories have yet to take the steps that come before a first result."""
        return self._state.step <= WARM_UP_STEPS

    @property
    def last_id(self) -> int:
        """The next new object gets the id after this one."""
        return self._identities.last_id

    @last_id.setter
    def last_id(self, value: int) -> None:
        self._identities.last_id = value

    def reset(self, start_ns: int | None = None) -> None:
        """Forget the stream. The next one starts at ``start_ns``, or with its first event."""
        self._windows = Windower(None if start_ns is None else int(start_ns), self.counters)
        self._frames = FrameQueue(self.counters)
        grid = self.spec.architecture.head_grid(*self._size)
        self._identities, shape = Identities(), (self.spec, grid, self.sensor, self.scale)
        detects = self.spec.task == "detection"
        self._decode = BoxDecoder(*shape, self._identities) if detects else MapDecoder(*shape)
        self._forget()

    def feed(self, item: Events | Frame) -> list[Any]:
        """Take the next item of the stream, and return a result for each step that it closed."""
        self.submit(item)
        return [result for result in self.steps() if result is not None]

    def flush(self) -> list[Any]:
        """Close the open window, as at the end of a recording, and return the results."""
        return [result for result in map(self._step, self._windows.flush()) if result is not None]

    def submit(self, item: Events | Frame) -> None:
        """The first half of :meth:`feed`: take an item without running the model."""
        if isinstance(item, Frame):
            self._windows.note_frame(item.t_ns)
            if self.spec.uses_frames:
                self._frames.add(Frame(item.t_ns, item.pixels.copy()))
            return
        inside = item.inside(*self.sensor)
        self.counters.outside_events += len(item) - len(inside)
        self._windows.push(inside.copy())  # the caller may reuse its buffers

    def steps(self) -> Iterator[Detections | Segmentation | Depth | None]:
        """The second half of :meth:`feed`: step by step, with None where no result is due."""
        return map(self._step, iter(self._windows.pop, None))

    def widen_windows(self, wide: bool) -> None:
        """A remedy for overload: the windows that open from now on take 10 ms, or 5 ms again."""
        self._windows.duration_ns = STEP_NS * (2 if wide else 1)

    def discard(self) -> None:
        """The last remedy for overload: drop the events that wait, without a reset."""
        self._windows.discard()

    def stages(self) -> dict[str, list[nn.Module]]:
        """The modules that do each part of a step, for profiling."""
        backbone = self._model.backbone
        levels = {f"z{i}": list(level.children()) for i, level in enumerate(backbone.levels, 1)}
        of_frames = {
            "image encoder": backbone.encoder,
            "image write": backbone.image_write,
            "frame detail": backbone.detail,
        }
        images = {name: [module] for name, module in of_frames.items() if module is not None}
        head = {"neck and head": [self._model.head]}
        return {"event write": [backbone.event_write], **levels, **images, **head}

    def _forget(self) -> None:
        self._state = self._initial.copy()
        self._inputs = InputStream(self.spec, self._size, self.scale)
        self._identities.forget()
        if self.noise_filter:
            self.noise_filter.reset()
        self._frame_deadline_ns = 0
        self._pacer = Pacer()

    def _tune_for_cuda(self) -> None:
        plain = self._rehearse()
        tune_for_cuda(self._model, self.device)
        check_agreement(self._rehearse(), plain)

    def _rehearse(self) -> Tensor:
        """The raw output for seeded noise. Afterwards, nothing is left to compile."""
        self.reset(start_ns=0)
        rng, span_ns = np.random.default_rng(0), (0, (len(_TOUR) + 1) * STEP_NS)
        self.submit(Frame(0, rng.integers(256, size=self._size[::-1], dtype=np.uint8)))
        self.submit(Events.random(rng, 15_000, span_ns, self.sensor))
        for step, window in zip(_TOUR, iter(self._windows.pop, None), strict=False):
            self._state.step = step
            self._advance(window)
        raw = self._model(self._state)[0]
        self._result(0, raw)
        self.submit(Events([-SECOND], [0], [0], [0]))  # type: ignore[arg-type]
        self._windows.pop()
        return raw

    def _step(self, window: Window) -> Detections | Segmentation | Depth | None:
        self._advance(window)
        if self.warming_up or not self.is_wanted(window.end_ns):
            return None
        phase_ns = self.output_phase_ns
        if phase_ns is not None:
            phase_ns -= (window.end_ns - window.start_ns) // 2
        if not self._pacer.is_due(window.end_ns, self.output_rate, phase_ns):
            return None
        return self._result(window.end_ns, self._model(self._state)[0])

    def _advance(self, window: Window) -> None:
        if window.after_jump:
            self._forget()
            self._frames.restart(window.start_ns)
        events, duration_ns = window.events, window.end_ns - window.start_ns
        if self.noise_filter:  # only now, as noise too must close windows in a still scene
            events = self.noise_filter(events)
            self.counters.filtered_events += len(window.events) - len(events)
        if self.scale > 1:
            events = Events(events.t_ns, events.x // self.scale, events.y // self.scale, events.p)
        frame = self._frame(window)
        step = self._inputs.step(self._state, events, window.start_ns, window.end_ns, frame)
        self._model.backbone.step(self._state, *batch_inputs([step], self._grid, self.device))
        self.counters.steps += 1
        self.counters.widened_windows += duration_ns > STEP_NS

    def _result(self, t_ns: int, raw: Tensor) -> Detections | Segmentation | Depth | None:
        # Candidates are few, so one copy and a compiled loop beat the launches of a device's NMS.
        raw = (raw.cpu() if self.spec.task == "detection" else raw).float()
        if not (np.isfinite(raw.numpy()) if raw.is_cpu else raw.isfinite()).all():
            self.counters.non_finite_outputs += 1
            self._forget()
            return None
        self.counters.outputs += 1
        if isinstance(self._decode, BoxDecoder):
            return self._decode(t_ns, raw, self.score_threshold)
        return self._decode(t_ns, raw)

    def _frame(self, window: Window) -> Frame | None:
        if self._state.step % CYCLE == 1:
            self._frame_deadline_ns = window.end_ns
        return self._frames.take(self._frame_deadline_ns) if self._state.takes_image else None
