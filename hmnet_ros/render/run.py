"""Runs an engine over a recording, and writes all that ``hmnet run`` is asked for."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Protocol

from hmnet_ros.common.output_folder import OutputFolder
from hmnet_ros.events import Events, Frame
from hmnet_ros.geometry.calibration import Calibration
from hmnet_ros.inference import AnyEngine, Result
from hmnet_ros.render.excerpt import Excerpt
from hmnet_ros.render.overlay import Overlay
from hmnet_ros.render.result_bag import ResultBag
from hmnet_ros.render.result_files import RESULT_FORMATS, listed_maps, result_files
from hmnet_ros.render.video import VideoWriter

_BAG, _RERUN = "bag", "results.rrd"


class _Archive(Protocol):
    """A file that holds the input, and the results of all tasks."""

    def observe(self, now_ns: int, item: Events | Frame) -> None: ...

    def add(self, result: Result) -> None: ...


@dataclass(frozen=True)
class Run:
    """Each task has its own list of files, so a later run replaces only its own tasks' results."""

    excerpt: Excerpt
    engine: AnyEngine
    calibration: Calibration | None
    slow_motion: float | None
    """How many times slower than event time the videos play. None writes no videos."""
    bag: bool
    rerun: bool

    def write(self, folder: Path, overwrite: bool) -> tuple[int, list[Path]]:
        """Returns the number of results and the paths written. A failure leaves nothing behind."""
        outputs = self._outputs(folder, overwrite)
        recording, count = self.excerpt.recording, 0
        overlay = Overlay(recording.registration.covered if recording.registration else None)
        with ExitStack() as stack:
            for output in outputs.values():
                stack.enter_context(output.writing())
            writers = {
                task: stack.enter_context(self._task_writer(task, outputs[task], overlay))
                for task in self.engine.specs
            }
            openers = {_BAG: self._open_bag, _RERUN: self._open_rerun}
            archives = [
                stack.enter_context(openers[n](outputs[n])) for n in openers if n in outputs
            ]
            for result in self._results(overlay, archives):
                if result.t_ns in self.excerpt.span_ns:
                    count += 1
                    writers[result.task](result)
                    for archive in archives:
                        archive.add(result)
            if not count:
                self.excerpt.require_input()
        return count, [path for output in outputs.values() for path in output.written()]

    def _outputs(self, folder: Path, overwrite: bool) -> dict[str, OutputFolder]:
        create = partial(
            OutputFolder, folder, overwrite=overwrite, inputs=[self.excerpt.recording.path]
        )
        outputs = {}
        for task in self.engine.specs:
            name = RESULT_FORMATS[task].name
            outputs[task] = create((f"{name}.jsonl", f"{name}.mp4", name))
            outputs[task].adopt(listed_maps(folder / f"{name}.jsonl"))
        wanted = {_BAG: self.bag, _RERUN: self.rerun}
        return outputs | {name: create([name]) for name in wanted if wanted[name]}

    def _results(self, overlay: Overlay, archives: list[_Archive]) -> Iterator[Result]:
        for now_ns, item in self.excerpt:
            overlay.observe(item)
            for archive in archives:
                archive.observe(now_ns, item)
            yield from self.engine.feed(item)
        yield from self.engine.flush()

    @contextmanager
    def _task_writer(
        self, task: str, output: OutputFolder, overlay: Overlay
    ) -> Iterator[Callable[[Result], None]]:
        spec, stored = self.engine.specs[task], RESULT_FORMATS[task]
        store = video = None

        def write(result: Result) -> None:
            if store:
                store(result)
            if video:
                video.add(result.t_ns, partial(overlay.draw, result, spec, self.engine.sensor))

        with ExitStack() as stack:
            if not (stored.in_metres and self.engine.needs_focal_length):
                store = stack.enter_context(result_files(output, spec))
            if self.slow_motion:
                path = output.new_file(f"{stored.name}.mp4")
                video = VideoWriter(path, self.excerpt.origin_ns, self.slow_motion)
                stack.enter_context(video)
            yield write

    @contextmanager
    def _open_bag(self, output: OutputFolder) -> Iterator[_Archive]:
        folder = output.new_file(f"{_BAG}/metadata.yaml").parent
        output.new_file(f"{_BAG}/{_BAG}.mcap")
        folder.rmdir()  # the bag's writer insists on creating it
        frame_id = self.excerpt.recording.frame_id
        with closing(ResultBag(folder, self.engine, frame_id, self.calibration)) as bag:
            yield bag

    @contextmanager
    def _open_rerun(self, output: OutputFolder) -> Iterator[_Archive]:
        from hmnet_ros.render.rerun_file import RerunFile  # an optional dependency

        path, origin_ns = output.new_file(_RERUN), self.excerpt.origin_ns
        with closing(RerunFile(path, self.engine, origin_ns, self.calibration)) as file:
            yield file
