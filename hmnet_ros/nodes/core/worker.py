"""The thread on which a node runs its model."""

from __future__ import annotations

import threading
from collections.abc import Callable

from hmnet_ros.errors import HmnetError
from hmnet_ros.inference.live.stream import LiveStream

_PATIENCE_S = 15.0


class Worker:
    """Works on a stream from now on. ``on_death`` is called on its thread, with the cause."""

    def __init__(self, live: LiveStream, on_death: Callable[[BaseException], None]) -> None:
        self._live, self._on_death = live, on_death
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._work, name="inference", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join(_PATIENCE_S)
        if self._thread.is_alive():
            raise HmnetError(f"inference did not stop within {_PATIENCE_S:g} s")

    def _work(self) -> None:
        try:
            while not self._stopping.is_set():
                self._live.work(timeout_s=0.1)
        except BaseException as error:
            self._on_death(error)
