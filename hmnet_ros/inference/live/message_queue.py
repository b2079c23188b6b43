"""The queue between the thread that receives messages and the one that works on them."""

from __future__ import annotations

import threading
from collections import deque
from typing import NamedTuple

from hmnet_ros.events.counters import Counters
from hmnet_ros.events.messages import IMAGE_TYPES, Message

_OVERHEAD_BYTES = 256


class Arrival(NamedTuple):
    time_s: float
    """On a steady clock."""
    message: Message
    lost_before: int = 0
    """Messages of its topic that the middleware lost just before it."""
    evicted_before: int = 0
    """Event messages that the queue has dropped since the last one that it gave."""

    @property
    def size(self) -> int:
        return len(self.message.data) + _OVERHEAD_BYTES


class MessageQueue:
    """Past its cap in bytes, it drops the oldest messages."""

    def __init__(self, cap_bytes: int, counters: Counters) -> None:
        self._room, self._counters = cap_bytes, counters
        self._queue: deque[Arrival] = deque()
        self._evicted = 0
        self._filled = threading.Condition()

    def put(self, arrival: Arrival) -> None:
        with self._filled:
            self._queue.append(arrival)
            self._room -= arrival.size
            while self._room < 0:
                oldest = self._queue.popleft()
                self._room += oldest.size
                self._evicted += oldest.message.type not in IMAGE_TYPES
                self._counters.dropped_messages += 1
            self._filled.notify()

    def get(self, timeout_s: float) -> Arrival | None:
        with self._filled:
            if not self._filled.wait_for(lambda: self._queue, timeout_s):
                return None
            self._room += self._queue[0].size
            evicted, self._evicted = self._evicted, 0
            return self._queue.popleft()._replace(evicted_before=evicted)

    def oldest_time_s(self) -> float | None:
        with self._filled:
            return self._queue[0].time_s if self._queue else None
