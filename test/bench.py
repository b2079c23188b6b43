"""A live stream on a simulated clock: each step and each result costs a set time."""

from collections import deque

from support import random_events

from hmnet_ros.events import MS, SECOND
from hmnet_ros.events.messages import Header, event_packet
from hmnet_ros.inference import Perceiver
from hmnet_ros.inference.live.overload import Policy
from hmnet_ros.inference.live.stream import LiveStream
from hmnet_ros.recordings.recording import BagMessage, as_bag_messages


class Bench:
    def __init__(self, step_ms=0.0, result_ms=0.0, tasks="detection", **policy):
        self.tasks = tasks
        self.costs_s, self.idle_s = (step_ms / 1000, result_ms / 1000), 0.0
        self.results, self.ages_s, self.errors, self.coming = [], [], [], deque()
        self.live, self.arriving_s, self.stamps_ns = None, None, []
        self.live = LiveStream(self.perceiver, (64, 48), self, Policy(**policy), self.clock)

    def perceiver(self, width, height, counters):
        options = {"tasks": self.tasks, "score_threshold": 1e-7, "counters": counters}
        return Perceiver("nano", width, height, tuned=False, **options)

    def clock(self):
        """Also hands over whatever has arrived by now, as the executor's thread would."""
        if self.live is None or self.arriving_s is not None:
            return self.arriving_s or 0.0
        counters = self.live.counters
        now_s = self.idle_s + counters.steps * self.costs_s[0] + counters.outputs * self.costs_s[1]
        while self.coming and self.coming[0].arrival_ns / SECOND <= now_s + 1e-9:
            self.arriving_s = self.coming[0].arrival_ns / SECOND
            self.live.receive(self.coming.popleft().message)
        self.arriving_s = None
        return now_s

    def play(self, start_ms, end_ms, size=(64, 48)):
        return self.deliver(as_bag_messages([random_events(start_ms, end_ms, 2, size)], *size))

    def deliver(self, deliveries):
        self.coming += deliveries
        while self.coming:
            self.idle_s += max(0.0, self.coming[0].arrival_ns / SECOND - self.clock())
            self.clock()
            while self.live.work(0):
                self.clock()
        return self.live.counters

    def before_items(self):
        pass

    def on_item(self, item):
        pass

    def on_result(self, result):
        self.results.append(result)
        self.stamps_ns.append(self.live.camera.clock.stamp(result.t_ns))
        self.ages_s.append(self.clock() - result.t_ns / SECOND)

    def on_bad_message(self, error):
        self.errors.append(error)


def driver(events, offset_ns, first_seq=0, rate=1.0, size=(64, 48)):
    """Packets of 10 ms, stamped by a host whose clock is so far ahead of the camera's."""
    slots = (events.t_ns - events.t_ns[0]) // (10 * MS)
    for slot in range(slots[-1] + 1):
        part, seq = events[slots == slot], first_seq + slot
        header = Header(int(part.t_ns[0]) + offset_ns, "camera")
        yield BagMessage(
            round((seq + 1) * 10 * MS / rate), "", event_packet(part, header, *size, seq)
        )
